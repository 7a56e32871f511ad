"""A learner's own placement or scheduling policy: loading it, and scoring it."""
