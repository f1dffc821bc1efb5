"""The open setting's threshold: a row is unknown if its best logit stands out too little."""

import numpy as np
from msgspec import Struct

from streamda.arrays import Matrix
from streamda.model.scores import top_logits

FALSE_UNKNOWN = 0.05  # the share of the source's own rows that the open setting calls unknown


class Bar(Struct, frozen=True):
    """How far the best logit stands out from the others on rows of known classes."""

    unknown: float  # a row below this is unknown
    typical: float  # the upper quartile, which a stream's unknown rows hardly move

    @classmethod
    def of(cls, logits: Matrix) -> "Bar":
        return cls(*np.quantile(top_logits(logits), [FALSE_UNKNOWN, 0.75]).tolist())

    def moved_to(self, logits: Matrix) -> float:
        """Scale the threshold to a camera's logits, which shrink as it moves from the source."""
        return self.unknown * Bar.of(logits).typical / max(self.typical, 1e-9)
