"""Tells when a camera has changed, as opposed to what passes in front of it."""
