"""Accuracy on real fleets, beside what one might run instead."""
