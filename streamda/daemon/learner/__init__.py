"""The process that learns, saves, tunes and is scraped."""
