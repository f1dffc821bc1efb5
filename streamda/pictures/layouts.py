"""Where a folder of pictures keeps its classes: in its subfolders at some depth, or in tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from streamda.files.labels import Label
from streamda.files.named_labels import read_named_labels
from streamda.files.table import fold, listing

_SPLIT = re.compile(
    r"(\w+[ _-])?(train(ing)?|val(id(ation)?)?|test(ing)?|eval|dev|pred)"
    r"([ _-]?(set|split|data|images|[ab]|\d+))?"
)
_WRAPPER = re.compile(r"data|datasets?|images?|imgs?|pictures|photos")
_ROBOFLOW_TABLE = "_classes.csv"


def is_packaging(name: str) -> bool:
    """Whether a folder has a name that data sets use for a split or a wrapper, such as `valid`."""
    return bool(_SPLIT.fullmatch(fold(name)) or _WRAPPER.fullmatch(fold(name)))


def is_table(file: Path) -> bool:
    return file.name.lower() in (_ROBOFLOW_TABLE, "labels.csv", "metadata.csv", "metadata.jsonl")


def labels_in_tables(folder: Path, files: list[Path], others: list[Path]) -> dict[Path, str]:
    """The labels that tables among `others` give to the pictures beside and below them.

    Roboflow's table always counts. Other tables count only where there are no class folders.
    """
    labels: dict[Path, str] = {}
    for table in filter(is_table, others):
        required = table.name.lower() == _ROBOFLOW_TABLE
        near = [file.relative_to(table.parent) for file in files if table.parent in file.parents]
        if near and (required or all(is_packaging(x) for file in near for x in file.parts[:-1])):
            found = read_named_labels(folder / table, near, required)
            labels |= {table.parent / file: label for file, label in found.items()}
    return labels


def class_depth(path: Path, files: list[Path], classes: Sequence[Label] | None) -> int:
    """How deep the class folders lie, or 0. A model's `classes` say which folders they are."""
    if classes is None:
        if (depth := _depth_by_layout(path, files)) > 1:
            _check_splits(path, files, depth)
        return depth
    known = {fold(str(name)) for name in classes}
    depths = Counter(
        depth
        for file in files
        for depth, name in enumerate(file.parts[:-1], 1)
        if fold(name) in known
    )
    return max(depths, key=depths.__getitem__, default=0)


def _depth_by_layout(path: Path, files: list[Path]) -> int:
    """The first depth past splits and wrapping folders.

    Raises ValueError, with both readings, where the folders may be read in two ways.
    """
    chains, depth = {file.parts[:-1] for file in files} - {()}, 1
    while any(chain[1:] for chain in chains):
        names = {chain[0] for chain in chains}
        below = {name for chain in chains for name in chain[1:]}
        if not (all(map(is_packaging, names)) or (len(names) == 1 and _may_be_classes(below))):
            break
        chains, depth = {chain[1:] for chain in chains} - {()}, depth + 1
    names = {chain[0] for chain in chains}
    if len(names) < 2 and all(map(is_packaging, names)):
        return 0

    # For each folder, the first folders within it that are no splits, and how deep they lie.
    inner: dict[str, dict[str, int]] = defaultdict(dict)
    for top, *rest in chains:
        plain = [(name, at) for at, name in enumerate(rest, depth + 1) if not is_packaging(name)]
        inner[top].update(plain[:1])
    within = Counter(name for names_within in inner.values() for name in names_within)
    packaging = [name for name in names if is_packaging(name)]
    # One folder called `train` may stand beside `bus` and `car`.
    looks_packed = len(packaging) > 1 or any(inner[x] or _WRAPPER.fullmatch(x) for x in packaging)
    sorted_within = any(len(each) > 1 and _may_be_classes(each) for each in inner.values())
    uneven = sorted_within and not all(inner.values())
    shared = any(count > 1 for count in within.values())
    if not (looks_packed or uneven or shared or (len(names) == 1 < len(within))):
        return depth
    reading = f"{path}: its classes may be the folders {listing(sorted(names))}"
    if not within:
        raise ValueError(
            f"{reading}, or those may be parts of a data set whose labels are elsewhere; say "
            f"which with --labels {depth} or --labels TABLE.csv, or --labels 0 for no labels"
        )
    deeper = max(at for each in inner.values() for at in each.values())
    raise ValueError(
        f"{reading}, or those within them, {listing(sorted(within))}; say which with "
        f"--labels {depth} or --labels {deeper}, or --labels 0 for neither"
    )


def _check_splits(path: Path, files: list[Path], depth: int) -> None:
    """Refuse a lone folder such as test/unknown, which often holds pictures without labels."""
    folders = {Path(*file.parts[:depth]) for file in files if len(file.parts) > depth}
    splits, names = Counter(x.parent for x in folders), Counter(x.name for x in folders)
    lone = [x for x in folders if splits[x.parent] == names[x.name] == 1]
    if lone and max(splits.values()) > 1:
        raise ValueError(
            f"{path / min(lone)} may be a class that the other splits lack, or hold pictures "
            f"without labels; keep it with --labels {depth}, or name only the other splits"
        )


def _may_be_classes(names: Collection[str]) -> bool:
    """False for names such as day1 and 2024-05-01. A short number may well be a class."""
    return any(re.fullmatch(r"\D+|\d{1,3}", name) for name in names)
