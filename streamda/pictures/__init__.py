"""Turns pictures and videos into vectors, and trains the backbone that does so."""
