"""What a chunkserver does unasked by clients: heartbeats, the NameNode's orders, and scrubbing."""
