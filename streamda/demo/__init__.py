"""The simulated cameras and the temporary daemon of `streamda demo`."""
