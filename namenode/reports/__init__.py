"""What chunkservers tell the NameNode, and the safe mode that lasts until they all have."""
