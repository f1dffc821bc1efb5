"""One stream: its adapter, and the parts that fit, judge and keep its models."""
