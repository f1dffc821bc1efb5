"""A refit, in an operator's words."""

from collections import defaultdict
from collections.abc import Iterator

from streamda.files.table import listing
from streamda.refitting.fleet import Refit


def describe(refit: Refit) -> Iterator[str]:
    yield f"Learned from {refit.cameras:,} camera(s) and {refit.labels:,} of their labels."
    by_reason = defaultdict(list)
    for name, reason in refit.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield f"Left out {listing(names)}: {reason}."
    judgement = refit.judgement
    yield "Before adaptation, with all classes counted alike:"
    for where, scores in ("held-out cameras", judgement.cameras), ("the source", judgement.source):
        if scores:
            accuracies = f"old {scores.old:6.1%}  new {scores.new:6.1%}"
            yield f"  {accuracies}  {scores.rows:6,} labels of {where}"
    yield f"The new model is {judgement.verdict}: {judgement.reason}."
