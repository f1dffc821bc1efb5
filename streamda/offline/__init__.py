"""Work without cameras: feature files, replay and its report, and the demo."""
