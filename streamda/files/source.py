"""Recordings joined into the labelled rows that a source model is fitted on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamda.arrays import Matrix
from streamda.files.labels import Label
from streamda.files.numbers import MAYBE_MISSING
from streamda.files.recording import Recording
from streamda.files.table import fold, listing

_CODE_LENGTH = 2  # Busy is busy, but A need not be a, nor CO Co


@dataclass(frozen=True)
class Source:
    features: Matrix
    labels: list[Any]  # all integers or all text
    groups: list[str]
    notes: list[str]


def join(
    recordings: Sequence[Recording],
    unlabelled: Sequence[str] | None = None,
    match_case: bool | None = None,
) -> Source:
    """The labelled rows, in order. A recording that names no groups is one group.

    `unlabelled` are the labels that mean no label, and `match_case` says whether `a` and `A` are
    two classes. Either is needed only where the labels leave it in doubt.
    """
    for recording in recordings:
        if not recording.labelled:
            raise ValueError(
                f"{recording.path} has no labels that fit could find; name their column or their "
                "file with --labels (a column by its number, if there is no header)"
            )
    labels = [label for recording in recordings for label in recording.labels]
    counts = Counter(label for label in labels if label is not None)
    for label in _meaning_none(counts, unlabelled):
        del counts[label]
    if len(set(map(type, counts))) > 1:
        raise ValueError(
            f"some files name their classes and others number them ({listing(counts)}); "
            "give the names of 0, 1, ... with --classes A,B,..."
        )
    spelling = {} if match_case else _commonest_spellings(counts, sure=match_case is not None)
    known = [row for row, label in enumerate(labels) if label in counts]
    groups = [group for r in recordings for group in r.groups or [str(r.path)] * len(r.labels)]
    notes = [f"took {rare} for {usual}" for rare, usual in spelling.items()]
    if len(known) < len(labels):
        notes.append(f"left out rows without a label: {len(labels) - len(known):,}")
    features = np.concatenate([recording.features for recording in recordings])
    return Source(
        features=features[known] if len(known) < len(labels) else features,
        labels=[spelling.get(labels[row], labels[row]) for row in known],
        groups=[groups[row] for row in known],
        notes=notes,
    )


def _meaning_none(counts: Counter[int | str], unlabelled: Sequence[str] | None) -> list[int | str]:
    if unlabelled is not None:
        return [label for label in counts if str(label) in unlabelled]
    for label in MAYBE_MISSING.intersection(counts):
        raise ValueError(
            f"the label {label} may be a class, or mark a row that has none; leave such rows out "
            f"with --unlabelled {label}, or keep the class with --unlabelled ''"
        )
    # −1 is scikit-learn's "no label", except as one of only two classes.
    return [-1] if len(counts) > 2 else []


def _commonest_spellings(counts: Counter[int | str], *, sure: bool) -> dict[Label, Label]:
    """For each label that differs from a commoner one by letter case alone, that one."""
    spellings = defaultdict(list)
    for label, _ in counts.most_common():
        spellings[fold(str(label))].append(label)
    for name, alike in spellings.items():
        if len(alike) > 1 and len(name) <= _CODE_LENGTH and not sure:
            raise ValueError(
                f"the labels {alike[0]} and {alike[1]} may be two classes, or one; "
                "say which with --match-case or --ignore-case"
            )
    return {rare: alike[0] for alike in spellings.values() for rare in alike[1:]}
