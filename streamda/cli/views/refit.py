"""A refit, in an operator's words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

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
    for where, scores in (judgement.held_out | {"the source": judgement.source}).items():
        yield f"  old {scores.old:6.1%}  new {scores.new:6.1%}  on {scores.rows:6,}: {where}"
    yield f"The new model is {judgement.verdict}: {judgement.reason}."


def without_picture(missing: Mapping[str, list[str]]) -> Iterator[str]:
    """`missing` holds the refs of labels, by camera."""
    for name, refs in missing.items():
        if refs:
            yield (
                f"{name}: {len(refs):,} label(s) have no readable picture, such as {refs[0]}. They "
                "are kept, but a new backbone cannot use them."
            )
