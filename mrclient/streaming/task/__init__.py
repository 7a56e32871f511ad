"""What happens in a Streaming task: starting a command, feeding it, and explaining its failure."""
