"""Accuracy on camera-like streams, each row predicted before it is learned from."""
