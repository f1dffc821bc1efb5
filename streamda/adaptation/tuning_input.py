"""The data of one stream that a trainer needs to tune a network."""

from dataclasses import dataclass

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import Predictor

TRAINING_ROWS = 64  # the fewest distinct rows that a network is trained on
ROWS_AFTER_CHANGE = 256  # the fewest distinct rows since the last change of scene


@dataclass(frozen=True, eq=False)
class TuningInput:
    """Plain arrays, for another process or machine. Rows are standardised: (raw − centre) / scale.

    It never holds a tuned network, so that errors cannot pile up from one tuning to the next.
    """

    scene: int
    setting: Setting
    aligned: Predictor
    centre: Vector
    scale: Vector
    source_rows: Matrix
    source_labels: Indices
    source_axes: Matrix  # the leading axes first
    target_rows: Matrix
    target_labels: Indices  # the number of each row's output, or −1 without a label
    target_axes: Matrix
