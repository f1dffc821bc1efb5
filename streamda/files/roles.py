"""Which of a table's columns are the features, and which the labels."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from streamda.files import names
from streamda.files.numbers import holds_numbers, holds_vectors
from streamda.files.table import Column, Table, Unreadable, listing

_COUNTER_ROWS = 12  # so many measurements rise from row to row once in 12! = 479 million files


def matching(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that these names or patterns mean, in the patterns' order."""
    found = []
    for pattern in patterns:
        wanted = names.fold(pattern)
        exact = [name for name in columns if names.fold(name) == wanted]
        found += exact or [name for name in columns if fnmatchcase(names.fold(name), wanted)]
    return list(dict.fromkeys(found))


def label_column(table: Table, free: list[str]) -> str | None:
    """The column of `free` that holds the labels, if the file makes that plain."""
    if not table.named:
        wordy = [name for name in free if _holds_class_names(table.columns[name])]
        return wordy[0] if len(wordy) == 1 else None
    if any(names.fold(name) == "x" and holds_numbers(table.columns[name]) for name in free):
        free = [name for name in free if names.fold(name) != "y"]  # a coordinate
    for usual in names.LABELS:
        found = [name for name in free if names.squeeze(name) in usual]
        if len(found) > 1:
            raise Unreadable(f"{listing(found)} may each be the label; choose with --labels NAME")
        if found:
            return found[0]
    return None


def _holds_class_names(column: Column) -> bool:
    distinct = set(column.tolist()) - {""}
    numbers_or_dates = any(text[0].isdigit() or text[0] in "+-−.,[" for text in distinct)
    return 0 < 2 * len(distinct) <= len(column) and not numbers_or_dates


def chosen_features(
    table: Table, free: list[str], patterns: Sequence[str], columns: Sequence[str] | None
) -> list[str]:
    """The features that the user names.

    A pattern passes over labels, times, ids and text, unless it matches nothing else.
    """
    usable = {*_measurements(table, free), *(n for n in free if holds_vectors(table.columns[n]))}
    chosen: list[str] = []
    for pattern in patterns:
        found = matching([pattern], free)
        if not found:
            raise Unreadable(f"--features {pattern} matches none of {listing(free)}")
        chosen += [name for name in found if name in usable] or found
    chosen = list(dict.fromkeys(chosen))
    if columns and {names.fold(name) for name in chosen} & {names.fold(name) for name in columns}:
        return _by_name(chosen, columns)
    return _in_order(chosen)


def features(
    table: Table, free: list[str], width: int | None, columns: Sequence[str] | None
) -> list[str]:
    """The one column of vectors, or the columns of numbers, that the file offers as features."""
    if not table.named and len(free) == width:
        return list(free)
    if columns and table.named and matching(columns[:1], free):
        return _by_name(free, columns)

    vectors = [name for name in free if holds_vectors(table.columns[name])]
    usual = [name for name in vectors if names.squeeze(name) in names.FEATURES]
    if len(usual) == 1:
        return usual
    measured = _measurements(table, free)
    families = names.families(measured)
    # Beside emb_0 to emb_383, prob_0 to prob_9 are not part of the vector.
    declared = [family for stem, family in families.items() if names.says_features(stem)]
    numbered = [name for family in declared or families.values() for name in family]
    if len(vectors) > 1 or (vectors and numbered):
        candidates = listing(vectors + numbered)
        raise Unreadable(f"{candidates} may be the features; choose with --features NAME")
    if vectors:
        return vectors
    if columns and table.named:
        return _by_name(free, columns)
    if not measured:
        raise Unreadable(
            f"none of {listing(free) or 'its columns'} holds numbers that are not a label, a time "
            "or an id; name the features with --features"
        )
    # Nor is a `confidence` or an `x1`.
    return _in_order(numbered if 2 * len(numbered) >= len(measured) else measured)


def _by_name(free: list[str], columns: Sequence[str]) -> list[str]:
    present = {names.fold(name): name for name in free}
    missing = [name for name in columns if names.fold(name) not in present]
    if missing:
        raise Unreadable(
            f"it lacks the model's column {listing(missing)}; rename its columns, or, if all "
            "have other names, give them in the model's order with --features PATTERN"
        )
    return [present[names.fold(name)] for name in columns]


def _in_order(chosen: list[str]) -> list[str]:
    """f2 before f10, so that numbered columns line up with an array of the same vectors."""
    whole = [family for family in names.families(chosen).values() if len(family) == len(chosen)]
    return whole[0] if whole else chosen


def _measurements(table: Table, free: list[str]) -> list[str]:
    """Columns of numbers that are no label, time or id, by their name or by their values."""
    numeric = {name for name in free if holds_numbers(table.columns[name])}
    # A family counts whole, so that an empty or garbled member is reported and not dropped.
    stems = names.families(numeric) if table.named else {}
    return [
        name
        for name in free
        if not names.is_bookkeeping(name)
        and (names.stem(name) in stems or (name in numeric and not _counts(table.columns[name])))
    ]


def _counts(column: Column) -> bool:
    """Whether a column only ever rises, as a row number or a clock does."""
    try:
        steps = np.diff(column.astype(np.float64))
    except (ValueError, TypeError, OverflowError):
        return False
    numbers_rows = len(steps) > 2 and (steps == 1).all()
    return bool(numbers_rows or ((steps >= 0).all() and np.count_nonzero(steps) >= _COUNTER_ROWS))
