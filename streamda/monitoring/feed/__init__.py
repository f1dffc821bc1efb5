"""Checks that what a camera sends is worth learning from."""
