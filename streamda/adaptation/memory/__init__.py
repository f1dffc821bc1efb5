"""Holds a stream's rows: those that wait to fill a block, and those remembered of a scene."""
