"""What every command costs at its usual size, and at ten times that."""
