"""Labels are asked for and kept, they correct a model, and they score it."""
