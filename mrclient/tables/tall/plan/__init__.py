"""What was asked for. A plan holds no types, since reading the data may yet change them."""
