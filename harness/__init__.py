"""What tests and benchmarks share: a real daemon, made-up cameras and the public data sets."""
