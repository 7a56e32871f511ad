"""The users of a simulated cluster, who hold it to what it tells them."""
