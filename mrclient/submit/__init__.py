"""Running a job from the submitter's side: finding its input, following it, showing the result."""
