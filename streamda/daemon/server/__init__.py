"""The process that answers cameras."""
