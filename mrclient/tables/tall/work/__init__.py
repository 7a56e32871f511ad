"""What tasks do with batches of rows, in bounded memory."""
