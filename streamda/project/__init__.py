"""One folder that holds cameras, labels and a model, and what `streamda start` runs on it."""

from streamda.daemon import require_posix

require_posix()
