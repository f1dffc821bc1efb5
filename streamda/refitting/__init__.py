"""The next source model, from what a fleet's cameras have seen and been told."""
