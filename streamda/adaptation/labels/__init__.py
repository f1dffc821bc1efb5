"""What is done with labels: they are kept, they correct a model, and they score it."""
