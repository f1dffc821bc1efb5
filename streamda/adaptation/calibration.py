"""Two small linear models that `training/` fits on streams whose outcome it knows.

Each weighs a few named figures of a stream's evidence. The figures are described where they are
computed, and the coefficients that ship are in trained/calibration.json.
"""

from pathlib import Path
from typing import TypeAlias

from msgspec import Struct, json

Figures: TypeAlias = dict[str, float]

TRAINED = Path(__file__).with_name("trained")  # the folder of all that `training/` makes
CALIBRATION = TRAINED / "calibration.json"


class Calibration(Struct, frozen=True):
    """Each field holds a coefficient for each figure, and a "constant"."""

    allowance: Figures  # gives the logarithm of the share of answers that may change
    accuracy: Figures  # gives the share of answers that are right

    @classmethod
    def load(cls, path: Path = CALIBRATION) -> "Calibration":
        return json.decode(path.read_bytes(), type=cls)


def weighed(coefficients: Figures, figures: Figures) -> float:
    """The linear model's value.

    >>> weighed({"constant": 1.0, "rows": 0.5}, {"rows": 4.0})
    3.0
    """
    return coefficients["constant"] + sum(coefficients[x] * figures[x] for x in figures)
