"""What a trainer gets to see of a stream."""

from dataclasses import dataclass

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import Predictor

TRAINING_ROWS = 64  # the fewest distinct rows that a network is trained on
ROWS_AFTER_CHANGE = 256  # After a change of scene, so many must have come since the change.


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
    target_labels: Indices  # labelled feedback as an output's number, or −1
    target_axes: Matrix
