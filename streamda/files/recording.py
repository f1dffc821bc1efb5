"""Matches a recording's labels with a model's classes, and joins recordings into a source."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamda.arrays import Indices, Matrix
from streamda.files.labels import Label, is_numeral
from streamda.files.numbers import MAYBE_MISSING
from streamda.files.table import fold, listing

UNLABELLED = -1
_CODE_LENGTH = 2  # Busy is busy, but A need not be a, nor CO Co


@dataclass(frozen=True)
class Recording:
    """Vectors in the order in which they were seen. Each list has an entry a row."""

    path: Path
    features: Matrix
    labels: list[Label]  # names, where the file or the user gives names
    refs: list[str] | None = None  # the sender's own text for a row, such as a picture's path
    groups: list[str] | None = None  # which camera a row is from
    columns: tuple[str, ...] | None = None  # the features' names, if each has one
    numbered_labels: list[Label] | None = None  # the labels for a model fitted on numbers
    origin: str = ""  # where the features and the labels stand in the file
    notes: Sequence[str] = ()  # what was left out or assumed
    extractor: str | None = None  # what made the vectors, if the file says
    files: list[Path] | None = None  # the picture or the video that each row is from

    @property
    def labelled(self) -> bool:
        return any(label is not None for label in self.labels)

    def class_numbers(self, classes: Sequence[Label]) -> Indices:
        """Return each row's place in `classes`: len(classes) for another class, -1 for no label."""
        places = {fold(str(value)): place for place, value in enumerate(classes)}
        places |= {str(value): place for place, value in enumerate(classes)}  # a beside A
        for labels in (self.labels, self.numbered_labels or []):
            found = {x: places.get(str(x), places.get(fold(str(x)))) for x in set(labels) - {None}}
            found = {label: place for label, place in found.items() if place is not None}
            if found or not self.labelled:
                self._check_numbering(labels, classes)
                absent = dict.fromkeys([None, -1, *MAYBE_MISSING], UNLABELLED)
                found = absent | found
                return np.array([found.get(label, len(classes)) for label in labels])
        used = sorted(set(self.labels) - {None}, key=str)
        without = "--labels 0" if self.files else "--ignore NAME"
        raise ValueError(
            f"{self.path}: none of its labels ({listing(used)}) is a class of the model "
            f"({listing(classes)}); name the classes 0, 1, ... in order with "
            f"--classes A,B,..., or leave the labels out with {without}"
        )

    def _check_numbering(self, labels: list[Label], classes: Sequence[Label]) -> None:
        """Refuse labels 1 to k for classes 0 to k - 1: nearly all would match, and be wrong."""
        used = {label for label in labels if isinstance(label, int) and label >= 0}
        known = {int(str(value)) for value in classes if str(value).isdecimal()}
        one_apart = used and known and min(used) + min(known) == 1
        if one_apart and {label + min(known) - min(used) for label in used} == known:
            raise ValueError(
                f"{self.path}: its labels count from {min(used)}, but the model's classes from "
                f"{min(known)}; to pair them in order, add "
                f"--classes {','.join(map(str, sorted(known)))}"
            )

    def labels_as(self, classes: Sequence[Label]) -> list[Label]:
        """Return the labels as a model spells them, and None where it has no such class."""
        spelled = dict(enumerate(classes))
        return [spelled.get(place) for place in self.class_numbers(classes).tolist()]

    def feedback(self, classes: Sequence[Label], share: float) -> list[Label] | None:
        """Return a random share of the labels as a model spells them, or None for a share of 0."""
        if share == 0:
            return None
        if not self.labelled:
            raise ValueError(f"{self.path} has no labels for --feedback; name them with --labels")
        # At random, since every n-th row may always be the same parking slot or lane.
        draws = np.random.default_rng(0).random(len(self.labels))
        labels = self.labels_as(classes)
        return [label if draw < share else None for label, draw in zip(labels, draws, strict=True)]


@dataclass(frozen=True)
class Source:
    features: Matrix
    labels: list[Any]  # all integers or all text, and None only with `all_rows`
    groups: list[str]
    notes: list[str]
    rows: list[int]  # the place of each among all rows of the recordings


def join(
    recordings: Sequence[Recording],
    unlabelled: Sequence[str] | None = None,
    match_case: bool | None = None,
    *,
    all_rows: bool = False,
) -> Source:
    """Join the labelled rows, or `all_rows`, in order. A recording without groups is one group.

    `unlabelled` are the labels that mean no label, and `match_case` says whether `a` and `A` are
    two classes. Either is needed only where the labels leave it in doubt.
    """
    for recording in recordings:
        if not (recording.labelled or all_rows):
            raise ValueError(
                f"{recording.path} has no labels that fit could find; name their column or their "
                "file with --labels (a column by its number, if there is no header)"
            )
    labels = [label for recording in recordings for label in recording.labels]
    names = {label for label in labels if isinstance(label, str)}
    if names and all(map(is_numeral, names)):  # Beside the class 0.5, another file's 1 is a name.
        labels = [None if label is None else str(label) for label in labels]
    counts = Counter(label for label in labels if label is not None)
    for label in _meaning_none(counts, unlabelled):
        del counts[label]
    if len(set(map(type, counts))) > 1:
        raise ValueError(
            f"some files name their classes and others number them ({listing(counts)}); "
            "give the names of 0, 1, ... with --classes A,B,..."
        )
    spelling = {} if match_case else _commonest_spellings(counts, sure=match_case is not None)
    labels = [spelling.get(label, label) if label in counts else None for label in labels]
    known = [row for row, label in enumerate(labels) if label is not None or all_rows]
    groups = [group for r in recordings for group in r.groups or [str(r.path)] * len(r.labels)]
    notes = [f"took {rare} for {usual}" for rare, usual in spelling.items()]
    if len(known) < len(labels):
        notes.append(f"left out rows without a label: {len(labels) - len(known):,}")
    features = np.concatenate([recording.features for recording in recordings])
    return Source(
        features=features[known] if len(known) < len(labels) else features,
        labels=[labels[row] for row in known],
        groups=[groups[row] for row in known],
        notes=notes,
        rows=known,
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
    """Map each label to a commoner one that differs from it only by letter case."""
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
