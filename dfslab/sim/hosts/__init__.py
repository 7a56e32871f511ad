"""The daemons: shells around the two real cores, and a model of the chunkserver."""
