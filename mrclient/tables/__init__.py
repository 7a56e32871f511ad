"""Tables too big for memory: datastores, batch mappers and tall tables."""
