"""The drift detector's false alarms and catches on real cameras."""
