"""Ways to fit a candidate to a stream's evidence. Each is one file, and one line in `table`."""
