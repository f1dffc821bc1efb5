"""The service: answers cameras, and learns, saves and reports off the path of a reply."""
