"""From a scene's rows to a candidate: the streamed basis, the eigengap gate, and when to fit."""
