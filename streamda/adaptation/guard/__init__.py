"""What a candidate must pass before it changes an answer."""
