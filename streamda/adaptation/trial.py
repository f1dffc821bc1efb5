"""A tuned network on probation. It is judged anew whenever the alignment moves on."""

from dataclasses import dataclass, replace

from streamda.adaptation.feedback import lead, outcomes_of
from streamda.adaptation.guard import Verdict
from streamda.adaptation.predictor import LoadNetwork, Network, Predictor
from streamda.adaptation.scene import Review
from streamda.adaptation.source import SourceModel
from streamda.arrays import State

SHADOW_ROWS = 64  # that it was not trained on, before its first verdict
TOLERANCE = 0.005  # of discord, so that a network that does the same as the alignment can stay


@dataclass
class Trial:
    network: Network
    unseen: int = 0  # rows learned since it was offered
    share: float = 0.0

    def judge(self, source: SourceModel, review: Review, rival: Predictor) -> Verdict:
        """It must pass the guard, and do no worse than its rival on rows that are new to it."""
        rows, unseen = source.restore_units(review.rows), min(self.unseen, len(review.rows))
        # Never the whole share, so that the current alignment always has a say.
        share = unseen / (unseen + SHADOW_ROWS / 2)
        ours = replace(rival, network=self.network, share=share).logits(rows)
        theirs = rival.logits(rows)
        guesses = (logits[-unseen:].argmax(1) for logits in (ours, theirs))
        labels_say = lead(outcomes_of(review.labels[-unseen:], *guesses))
        if abs(labels_say) >= 1:
            side = "better" if labels_say > 0 else "worse"
            reason = f"labelled rows show it to be {side} than the model without it"
            return Verdict(share * (labels_say > 0), reason)

        verdict = review.guard.judge(ours[:, : len(source.classes)], unseen)
        if not verdict.influence:
            return verdict
        neighbours = review.guard.neighbours
        discord, bar = (neighbours.discord(logits.argmax(1), unseen) for logits in (ours, theirs))
        reason = (
            f"on {unseen} unseen rows it parts {discord:.1%} of near neighbours, "
            f"against {bar:.1%} without it"
        )
        return Verdict(share * verdict.influence * (discord <= bar + TOLERANCE), reason)

    def state(self) -> State:
        return {**vars(self), "network": self.network.onnx}

    @classmethod
    def from_state(cls, state: State, load_network: LoadNetwork) -> "Trial":
        return cls(**{**state, "network": load_network(state["network"])})
