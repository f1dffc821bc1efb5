"""Detects a change in a camera itself, as opposed to what passes in front of it."""
