"""One stream: its source model, adapter, memory, guard, drift and status."""
