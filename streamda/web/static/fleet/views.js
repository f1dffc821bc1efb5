// The views of a fleet and of its cameras.
