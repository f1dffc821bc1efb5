"""The open setting's bar: a row whose best class does not stand out by this much is unknown."""

import numpy as np
from msgspec import Struct

from streamda.arrays import Matrix
from streamda.model.scores import top_logits

FALSE_UNKNOWN = 0.05  # the share of the source's own rows that the open setting calls unknown


class Bar(Struct, frozen=True):
    """What the best logit is like on rows of known classes."""

    unknown: float  # a row below this is unknown
    typical: float  # the upper quartile, which a stream's unknown rows hardly move

    @classmethod
    def of(cls, logits: Matrix) -> "Bar":
        return cls(*np.quantile(top_logits(logits), [FALSE_UNKNOWN, 0.75]).tolist())

    def moved_to(self, logits: Matrix) -> float:
        """The bar for a camera with these logits. Far from the source, classes stand out less."""
        return self.unknown * Bar.of(logits).typical / max(self.typical, 1e-9)
