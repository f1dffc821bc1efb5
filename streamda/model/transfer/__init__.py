"""Carries the source's classes over to a camera's rows. It holds no state.

A stream's aligner does this as rows arrive, and `fit` rehearses it on held-out source rows.
"""
