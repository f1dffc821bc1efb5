"""Monitors a stream: faults of its feed, drift, health and distance from the source."""
