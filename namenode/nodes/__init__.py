"""The chunkservers: which of them are alive, and what each has been ordered to do."""
