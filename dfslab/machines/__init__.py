"""One cluster on several machines: opening it to a network, inviting, and joining."""
