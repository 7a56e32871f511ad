"""What is done to a simulated cluster: its users' work, and the faults."""
