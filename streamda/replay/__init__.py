"""Recordings played through the adapter that the daemon runs, and the report of that."""
