"""Running task attempts in processes of their own, and serving their map output."""
