"""Running jobs, and looking at them."""
