"""A cluster's folder: its settings, its token, and how its daemons are found."""
