"""The page of `streamda start` and `streamda review`, which is a client of the daemons."""
