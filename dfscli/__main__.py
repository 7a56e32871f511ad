from dfscli.main import main

main()
