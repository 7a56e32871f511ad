"""Starting, operating and watching a cluster."""
