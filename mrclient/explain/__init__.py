"""Asking why: the stories of chunks and jobs, told from the events that the daemons emit."""
