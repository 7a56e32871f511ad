"""Running jobs, looking at them, and making their input."""
