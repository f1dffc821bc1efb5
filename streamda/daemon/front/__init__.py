"""The process that speaks HTTP, and passes each request on to the server as a wire message."""
