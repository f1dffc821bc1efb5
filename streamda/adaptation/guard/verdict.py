"""What the guard decides about a candidate, and the one place where that is put into words."""

from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    """Why a candidate passes or fails. Each text completes a sentence about the candidate."""

    WITHIN_ALLOWANCE = "changes {} of answers, where the evidence allows {}"
    TOO_MANY = "would change {} of answers, where the evidence allows {}"
    TOO_MANY_OF_A_CLASS = (
        "would change {} of an average class's answers, where the evidence allows {}"
    )
    TOO_MANY_LATELY = "would change over {} of the latest answers, where the evidence allows {}"
    WORSE_ON_LABELS = "did worse on labelled rows ({} right, against {} without it)"
    BETTER_ON_LABELS = "did better on new labelled rows ({} right, against {} without it)"
    MORE_CONSISTENT = "gave look-alike frames different answers less often ({} against {})"
    NO_MORE_CONSISTENT = "was not clearly more consistent ({} of look-alikes differ, against {})"
    NEEDS_LABELS = "cannot be judged without labels: {} of look-alike frames differ in class here"
    MOVES_UNKNOWN = "would move {} of answers to or from unknown, where {} may move"
    OUT_OF_RANGE = "gave outputs that are far too large, or not numbers"


PASSING = (Cause.WITHIN_ALLOWANCE, Cause.BETTER_ON_LABELS, Cause.MORE_CONSISTENT)


class Verdict(NamedTuple):
    cause: Cause
    figure: float = 0.0
    limit: float = 0.0  # the figure's limit, or its value without the candidate
    share: float = 0.0  # the candidate's share of the logits; 0 for a refusal

    @property
    def passes(self) -> bool:
        return self.cause in PASSING

    @property
    def words(self) -> str:
        """The cause, with as many decimals as it takes to tell its two figures apart."""
        digits = next((n for n in range(3) if f"{self.figure:.{n}%}" != f"{self.limit:.{n}%}"), 0)
        return self.cause.value.format(f"{self.figure:.{digits}%}", f"{self.limit:.{digits}%}")


def of_adapting(verdict: Verdict) -> str:
    if verdict.passes:
        return f"adapted to this camera: the new model {verdict.words}"
    return f"kept the source model: the adapted one {verdict.words}"


def of_labels(verdict: Verdict, labels: int, changed: float, right: int, before: int) -> str:
    if not verdict.passes:
        return f"{labels} labelled rows change nothing yet: their correction {verdict.words}"
    return (
        f"{labels} labelled rows change {changed:.0%} of answers: when each is held out, "
        f"{right} are answered right, against {before} by the model without labels"
    )


def of_tuned(verdict: Verdict) -> str:
    """Return the verdict in words, for a network that was serving already."""
    return "the tuned model " + (
        "passed again" if verdict.passes else f"is retired: it {verdict.words}"
    )
