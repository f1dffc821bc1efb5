"""The adapter of one stream, and the parts that fit, judge and store its models."""
