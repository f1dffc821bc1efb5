"""The constants that `training/` fits on streams with known labels."""

from pathlib import Path
from typing import TypeAlias

from msgspec import Struct, json

Figures: TypeAlias = dict[str, float]

TRAINED = Path(__file__).with_name("trained")  # the folder of all that `training/` makes
CALIBRATION = TRAINED / "calibration.json"


class Calibration(Struct, frozen=True):
    """The fitted scale of the guard's allowance, and the weights of the accuracy estimate.

    allowance: the share of answers that may change for each unit of a stream's `room`.
    accuracy: a coefficient for each of the `accuracy_figures`.
    """

    allowance: float
    accuracy: Figures

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        return json.decode(path.read_bytes(), type=cls)


SHIPPED = Calibration.load(CALIBRATION)
