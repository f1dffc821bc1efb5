"""What is said of a feed: repeats, foreign vectors, drift and distance from the source."""
