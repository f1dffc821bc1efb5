"""Bounded stress of a real daemon on loopback: `python -m benchmarks.stress --help`."""
