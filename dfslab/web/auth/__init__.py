"""Who may use the dashboard, and by which addresses."""
