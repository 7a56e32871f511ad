"""Files and folders, and everything that makes or removes them."""
