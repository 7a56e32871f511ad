"""Looking closely at files: their health, their size, their first and last lines."""
