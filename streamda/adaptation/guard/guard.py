"""Decides what serves a scene: the verdict on its alignment, and then what labels can prove."""

from dataclasses import dataclass

from streamda.adaptation.blend import Affine, blend
from streamda.adaptation.guard.labelled import LabelledParameters, mend, source_in_view
from streamda.adaptation.guard.verdict import Verdict, VerdictParameters, Window, judge, overdrawn
from streamda.adaptation.labels.correction import CorrectionParameters, Corrector
from streamda.adaptation.memory.blocks import Stored, joined
from streamda.adaptation.state import GuardState
from streamda.arrays import Indices, Matrix
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment


@dataclass(frozen=True)
class GuardParameters:
    deviations: float = 1.5  # by which one side must lead in a sign test
    verdict: VerdictParameters = VerdictParameters()
    labelled: LabelledParameters = LabelledParameters()
    correction: CorrectionParameters = CorrectionParameters()


class Guard:
    """`influence` is the share of the logits that the last alignment has earned."""

    def __init__(
        self, source: SourceModel, parameters: GuardParameters, state: GuardState, *, is_open: bool
    ) -> None:
        self._source, self._parameters, self._is_open = source, parameters, is_open
        self.influence, self._allowance = state.influence, state.allowance

    def approve(
        self, alignment: Alignment | None, axes: Matrix, window: Window, stored: Stored
    ) -> tuple[Affine | None, str]:
        """What may serve, or None for the source model, and why.

        The alignment has seen no label, so labels that are held out are new to all that serves.
        """
        source, parameters, batch = self._source, self._parameters, window.batch
        reason, self.influence, self._allowance = "not adapted to this camera yet", 0.0, 0.0
        if alignment and batch:
            verdict = judge(source, alignment.logits(batch.rows), window, parameters.verdict)
            self.influence = verdict.influence
            self.admit(verdict)
            reason = f"kept the source model: the adapted one {verdict.reason}"
            if verdict.influence:
                reason = f"adapted to this camera: the new model {verdict.reason}"

        def blended(influence: float) -> Affine:
            return blend(source, alignment, influence, batch.rows, is_open=self._is_open)

        batch = joined([stored.others, batch]) if stored.others else batch
        if not batch.labelled:
            return blended(self.influence) if self.influence else None, reason
        influences = dict.fromkeys([self.influence, 1.0, 0.0] if alignment else [0.0])
        mended = mend(
            {each: blended(each) for each in influences},
            Corrector(source.reference, batch, axes, parameters.correction).correct,
            batch,
            source_in_view(source, alignment, self.influence, parameters.labelled),
            stored.asked,
            parameters.labelled,
        )
        reason = f"{reason}; {mended.reason}" if self.influence else mended.reason
        self.influence, self._allowance = mended.influence, self._allowance + mended.changed
        return mended.model, reason

    def admit(self, verdict: Verdict) -> None:
        """Expect later blocks to change about as many answers as the verdict saw changed."""
        expected = min(verdict.allowance, verdict.changed + self._parameters.verdict.leeway)
        self._allowance = max(self._allowance, expected)

    def objects_to(self, served: Indices, source: Indices) -> bool:
        """Whether a block's classes, served and the source model's, go beyond the last verdict."""
        return overdrawn(served != source, self._allowance, self._parameters.verdict)

    def state(self) -> GuardState:
        return GuardState(self.influence, self._allowance)
