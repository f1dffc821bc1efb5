"""What a trainer gets to see of a stream."""

from dataclasses import dataclass

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import Predictor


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
    target_rows: Matrix  # oldest first
    target_labels: Indices  # labelled feedback as an output's number, or −1
    offset: Vector  # target_rows − offset looks like source rows
    mix: Vector  # the stream's estimated share of each class
