"""What `streamda demo` plays: simulated cameras, a real daemon, and the score between them."""
