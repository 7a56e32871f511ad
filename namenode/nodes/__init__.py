"""The chunkservers: who is alive, what they report, and what they are told to do."""
