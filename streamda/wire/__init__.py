"""The messages between cameras and the daemon, and the client."""
