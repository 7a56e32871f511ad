"""Where a job's input comes from, and where its output goes."""
