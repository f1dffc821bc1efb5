"""The source model: how it is fitted, its file, and the predictor that answers rows."""
