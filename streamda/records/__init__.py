"""A camera's record: its labels, the operator's decisions and its history, and how copies merge."""
