"""Feature files as people have them, read into one plain `Recording`."""
