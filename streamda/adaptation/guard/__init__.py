"""The checks that a candidate model must pass before it changes an answer."""
