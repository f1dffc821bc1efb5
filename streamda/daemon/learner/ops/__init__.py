"""What the learner does for each op, as a function that takes a `Call` and returns a `Result`."""
