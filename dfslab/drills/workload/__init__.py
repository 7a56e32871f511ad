"""What a drill gives its cluster to do, with ways to halt it at the moment for a fault."""
