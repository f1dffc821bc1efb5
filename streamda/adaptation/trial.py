"""A tuned network on probation. It is judged anew whenever the alignment moves on."""

from dataclasses import dataclass, replace

import numpy as np

from streamda.adaptation.feedback import lead, outcomes_of
from streamda.adaptation.guard import Verdict
from streamda.adaptation.scene import Window
from streamda.arrays import Matrix, State
from streamda.model.predictor import LoadNetwork, Network, Predictor, softmax
from streamda.model.source import SourceModel

SHADOW_ROWS = 64  # that it was not trained on, before its first verdict
LARGEST_SHARE = 0.4  # of the logits; the rest stays with the current alignment
MARGIN = 0.02  # by which it must be better to be promoted, or worse to be retired


@dataclass
class Trial:
    network: Network
    unseen: int = 0  # rows learned since it was offered
    share: float = 0.0

    def judge(self, source: SourceModel, window: Window, rival: Predictor, trust: float) -> Verdict:
        """It must pass the guard, and do better than its rival on rows that are new to it.

        It saw the stream through the alignment, so it gets no more `trust` than that has.
        """
        rows, unseen = source.restore_units(window.rows), min(self.unseen, len(window.rows))
        theirs = rival.logits(rows)
        share = LARGEST_SHARE * steadiness(softmax(theirs)) * unseen / (unseen + SHADOW_ROWS / 2)
        if not share:
            return Verdict(0.0, "classes come and go, and it knows only those of its training rows")
        ours = replace(rival, network=self.network, share=share).logits(rows)
        if np.abs(ours).max() > 1e3 * (np.abs(theirs).max() + 1):
            return Verdict(0.0, "its outputs have diverged")

        guesses = (logits[-unseen:].argmax(1) for logits in (ours, theirs))
        labels_say = lead(outcomes_of(window.labels[-unseen:], *guesses))
        if abs(labels_say) >= 1:
            side = "better" if labels_say > 0 else "worse"
            reason = f"labelled rows show it to be {side} than the model without it"
            return Verdict(share * (labels_say > 0), reason)
        if not trust:
            return Verdict(0.0, "it rests on an alignment that the guard has refused")

        verdict = window.guard.judge(ours[:, : len(source.classes)], unseen)
        if not verdict.influence:
            return verdict
        neighbours = window.guard.neighbours
        discord, bar = (neighbours.discord(logits.argmax(1), unseen) for logits in (ours, theirs))
        reason = (
            f"on {unseen} unseen rows it parts {discord:.1%} of near neighbours, "
            f"against {bar:.1%} without it"
        )
        passes = discord < bar * (1 + MARGIN if self.share else 1 - MARGIN)
        return Verdict(share * trust * verdict.influence * passes, reason)

    def state(self) -> State:
        return {**vars(self), "network": self.network.onnx}

    @classmethod
    def from_state(cls, state: State, load_network: LoadNetwork) -> "Trial":
        return cls(**{**state, "network": load_network(state["network"])})


def steadiness(beliefs: Matrix) -> float:
    """From 0 to 1: how far the classes of these rows can be expected to go on.

    Where the older half holds other classes than the newer, the next rows will hold others again,
    and a network that has learned the present ones would claim them. Alternate rows show how much
    two halves differ by chance.
    """

    def distance(some: Matrix, others: Matrix) -> float:
        return float(np.abs(some.mean(0) - others.mean(0)).sum() / 2)

    change = distance(*np.array_split(beliefs, 2)) - distance(beliefs[::2], beliefs[1::2])
    return float(np.interp(change, [0.08, 0.2], [1, 0]))
