"""The page of `streamda review`: a client of the daemons, served to the operator's browser."""
