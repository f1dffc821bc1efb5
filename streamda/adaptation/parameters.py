"""The numbers that an experiment may vary. Each set is documented beside the part that uses it."""

from dataclasses import dataclass, field

from streamda.adaptation.calibration import Calibration
from streamda.adaptation.labels.review import RANDOM_EVERY
from streamda.adaptation.labels.store import LabelLimits


@dataclass(frozen=True)
class Parameters:
    """For experiments, not for users: they are not stored, and may change in any release.

    `Adapter(model, parameters=Parameters(guarded=False))` serves each method's candidate whole.
    """

    guarded: bool = True
    calibration: Calibration = field(default_factory=Calibration.load)
    random_every: int = RANDOM_EVERY
    labels: LabelLimits = LabelLimits()
