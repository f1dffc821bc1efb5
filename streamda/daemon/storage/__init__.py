"""The state folder, and the bytes of a checkpoint."""
