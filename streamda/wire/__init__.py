"""The messages between cameras and daemons, their keys, and which daemon serves a stream."""
