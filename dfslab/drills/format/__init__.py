"""A drill as data: what its file may say, and checking that before anything starts."""
