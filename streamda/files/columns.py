"""Finds a table's labels and features. Where two readings are plausible, the user chooses."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamda.files.numbers import MISSING, holds_numbers, holds_vectors, parse
from streamda.files.table import Column, Table, Unreadable, fold, listing, matching, squeeze

FEATURES = {"features", "feature", "feats", "feat", "fea", "feas", "fts", "x"}
FEATURES |= {"embedding", "embeddings", "emb", "vector", "vectors", "descriptor", "descriptors"}
# In order of preference: `label` beside `category` is clear, `class` beside `category` is not.
LABELS = (
    {"label", "labels", "truelabel", "groundtruth", "gt", "gnd", "ytrue"},
    {"class", "classname", "labelname", "category", "target", "targets"},
    {"classid", "labelid", "categoryid", "y"},
)
_BOOKKEEPING = re.compile(  # a word of the name of a label, a time or an id
    r"(true)?labels?|class|targets?|category|(ground)?truth|gt|gnd|ytrue|y?pred|predict(ed|ion)"
    r"|(unix)?times?|timestamps?|ts|date|datetime|epoch|pts|at|year|month|day|hour|minute"
    r"|ids?|uuid|index|idx|unnamed|no|nr|seq|slots?|fold|split|filename"
    r"|(row|frame|track|camera|cam|stream)(id|idx|index|no|nr|num|number)?"
    r"|(class|label|category|image|img|object|obj|sample)(id|idx|index|no|nr|num|number)"
)
_DETECTION = re.compile(  # a word of the name of what a detector adds to a vector
    r"conf(idence)?|scores?|prob(a|s|ability)?|logits?|b?box|c?[xy](min|max)?|[wh]|width|height"
    r"|left|top|right|bottom"
)
_DATE = re.compile(r"\d+[-/.:]\d")
_FEWEST_NUMBERED = 3  # x1 and x2 are a box's corners, not the start of a vector
_COUNTER_ROWS = 12  # rises in a row that mark a counter; by chance, 1 file in 479 million has them


def repeats(column: Column) -> bool:
    """Whether a column has few enough values to be the classes of its rows."""
    return 0 < 2 * len(set(column.tolist()) - MISSING) <= len(column)


def label_column(table: Table, features: Sequence[str] = ()) -> list[str]:
    """Return the column that plainly holds the labels, if any. It is none of `features`."""
    taken = set(map(fold, features))
    if any(holds_numbers(table.columns[name]) for name in matching(["x"], table.columns)):
        taken.add("y")  # a coordinate
    free = {name: cells for name, cells in table.columns.items() if fold(name) not in taken}
    if table.named:
        tiers = ([name for name in free if squeeze(name) in usual] for usual in LABELS)
        found = next(filter(None, tiers), [])
    else:
        texts = (name for name, cells in free.items() if not holds_numbers(cells))
        found = [name for name in texts if repeats(free[name]) and not _DATE.match(free[name][0])]
    if len(found) > 1:
        raise Unreadable(f"{listing(found)} may each be the label; choose with --labels NAME")
    return found


def feature_columns(
    table: Table, patterns: Sequence[str], width: int | None, known: Sequence[str]
) -> list[str]:
    """Choose one column of vectors, or columns of numbers. `known` are the model's own columns."""
    names = list(table.columns)
    if not patterns and not table.named and len(names) == width:
        return names
    if not patterns and table.named and matching(known[:1], names):
        return _by_name(names, known)
    vectors = [name for name in names if holds_vectors(table.columns[name])]
    measured = _measurements(table)
    if patterns:
        usable, chosen = {*vectors, *measured}, []
        for pattern in patterns:
            if not (found := matching([pattern], names)):
                raise Unreadable(f"--features {pattern} matches none of {listing(names)}")
            # A pattern passes over labels, times, ids and text, unless it matches nothing else.
            chosen += [name for name in found if name in usable] or found
        if set(map(fold, chosen)) & set(map(fold, known)):
            return _by_name(chosen, known)
        return _in_order(list(dict.fromkeys(chosen)))

    usual = [name for name in vectors if squeeze(name) in FEATURES]
    rivals = vectors + _numbered(measured)
    if len(usual) == 1 or len(vectors) == len(rivals) == 1:
        return usual or vectors
    if vectors:
        raise Unreadable(f"{listing(rivals)} may be the features; choose with --features NAME")
    if known and table.named:
        return _by_name(names, known)
    if not measured:
        raise Unreadable("it has no numbers but labels, times and ids; name some with --features")
    chosen, doubtful = _vector_among(table, measured)
    if doubtful and width is None:  # a model's width settles the doubt, or shows the mistake
        raise Unreadable(
            f"column {listing(doubtful)} may be a feature, or an id or a label; take it with "
            "--features '*', leave it out with --ignore NAME, or name it with --labels NAME"
        )
    left_out = doubtful if table.named and len(chosen) != width else []
    return _in_order([name for name in chosen if name not in left_out])


def _vector_among(table: Table, measured: list[str]) -> tuple[list[str], list[str]]:
    """Return the columns that may be features, and those of them that just as well may not."""
    numbered = _numbered(measured) if table.named else []
    declared = list(filter(_says_features, numbered))
    if 2 * len(declared) >= len(measured):  # beside emb_0 to emb_383, nothing is in doubt
        return declared, []
    vector = {name for name in numbered if "x" in _words(name) or not _has(_DETECTION, name)}
    vector = vector or set(numbered)
    others = [name for name in measured if name not in vector]
    if 2 * len(numbered) >= len(measured):
        extras = {name for name in others if _has(_DETECTION, name)}
        return [n for n in measured if n not in extras], [n for n in others if n not in extras]

    values = {name: parse(table.columns[name]) for name in others}
    whole = [name for name in others if _are_whole(values[name])]
    ids = [name for name in whole if _look_like_ids(values[name])]
    if not table.named and set(whole) <= {*measured[:2], measured[-1]}:
        ids = whole  # at the edge of a table of fractions
    named_so = [name for name in others if _has(_BOOKKEEPING, name)]
    return measured, named_so + (ids if 2 * len(ids) < len(measured) else [])


def _are_whole(numbers: Column) -> bool:
    """Whether the numbers are whole and vary. A Unix time counts: float32 drops its fraction."""
    return bool(((numbers == numbers.round()) | (numbers > 1e9)).all() and np.ptp(numbers))


def _look_like_ids(numbers: Column) -> bool:
    nearly_distinct = len(np.unique(numbers)) > max(0.9 * len(numbers), _COUNTER_ROWS)
    return nearly_distinct or bool(np.median(numbers) > 1e5)


def _measurements(table: Table) -> list[str]:
    """Return the columns of numbers that are no label, time or id, by name or by values."""
    numeric = {name for name, cells in table.columns.items() if holds_numbers(cells)}
    # Numbered columns count together, so that an empty or garbled one is reported and not dropped.
    stems = set(map(_stem, _numbered(list(numeric)))) if table.named else set()

    def measures(name: str) -> bool:
        plain = not _has(_BOOKKEEPING, name)
        if _stem(name) in stems:
            return plain or _says_features(name)  # frame_emb_0
        if name not in numeric or _only_rises(values := parse(table.columns[name])):
            return False
        # `refractive_index` and `rise_time` have more to their names, and fractions.
        more = any(len(word) > 3 and not _BOOKKEEPING.fullmatch(word) for word in _words(name))
        return plain or (more and bool((values != values.round()).any()))

    return list(filter(measures, table.columns))


def _only_rises(values: Column) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    counts = len(steps) > 2 and (steps == 1).all()
    return bool(counts or ((steps >= 0).all() and np.count_nonzero(steps) >= _COUNTER_ROWS))


def _by_name(names: list[str], known: Sequence[str]) -> list[str]:
    present = {fold(name): name for name in names} | {name: name for name in names}
    if missing := [name for name in known if fold(name) not in present]:
        raise Unreadable(
            f"it lacks the model's column {listing(missing)}; rename its columns, or, if all "
            "have other names, give them in the model's order with --features PATTERN"
        )
    chosen = [present.get(name) or present[fold(name)] for name in known]
    if len(set(chosen)) < len(chosen):
        raise Unreadable("the model has columns that differ only by letter case; spell them alike")
    return chosen


def _in_order(chosen: list[str]) -> list[str]:
    """Put f2 before f10, so that numbered columns line up with an array of the same vectors."""
    if len(set(map(_stem, chosen))) > 1:
        return chosen
    return sorted(chosen, key=lambda name: [float(n) for n in re.findall(r"\d+", name)])


def _numbered(names: list[str]) -> list[str]:
    """Return the columns that differ from others only by a number, as emb_0 and emb_17 do."""
    sizes = Counter(map(_stem, names))
    return [name for name in names if sizes[_stem(name)] >= _FEWEST_NUMBERED]


def _stem(name: str) -> str:
    return re.sub(r"\d+", "#", fold(name))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _has(word: re.Pattern[str], name: str) -> bool:
    return any(map(word.fullmatch, _words(name)))


def _says_features(name: str) -> bool:
    return not _words(name).isdisjoint(FEATURES - {"x"})  # in a longer name, x is a coordinate
