"""streamda's speed and memory beside its peers', through real sockets."""
