"""The method's tuned numbers. Each set is documented beside the part that uses it."""

from dataclasses import dataclass

from streamda.adaptation.alignment.aligner import AlignerParameters
from streamda.adaptation.alignment.familiar import FamiliarParameters
from streamda.adaptation.alignment.schedule import ScheduleParameters
from streamda.adaptation.guard.guard import GuardParameters
from streamda.adaptation.guard.trials import TrialParameters
from streamda.adaptation.labels.choice import ChoiceParameters
from streamda.adaptation.labels.scorecard import ScorecardParameters
from streamda.adaptation.labels.store import LabelLimits
from streamda.adaptation.memory.blocks import BlockParameters
from streamda.adaptation.memory.memory import MemoryParameters
from streamda.monitoring.drift.parameters import DriftParameters
from streamda.monitoring.feed.parameters import FeedParameters


@dataclass(frozen=True)
class Parameters:
    """For experiments, not for users: they are not stored, and may change in any release.

    An ablation is `Adapter(model, parameters=Parameters(aligner=AlignerParameters(rank=16)))`.
    """

    blocks: BlockParameters = BlockParameters()
    feed: FeedParameters = FeedParameters()
    drift: DriftParameters = DriftParameters()
    memory: MemoryParameters = MemoryParameters()
    labels: LabelLimits = LabelLimits()
    schedule: ScheduleParameters = ScheduleParameters()
    familiar: FamiliarParameters = FamiliarParameters()
    aligner: AlignerParameters = AlignerParameters()
    guard: GuardParameters = GuardParameters()
    trials: TrialParameters = TrialParameters()
    choice: ChoiceParameters = ChoiceParameters()
    scorecard: ScorecardParameters = ScorecardParameters()
