"""Where a folder of pictures keeps its classes: in its subfolders at some depth, or in tables."""

import re
from collections import Counter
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
    """Read the labels that tables among `others` give to the pictures beside and below them.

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
    """Return how deep the class folders lie, or 0. A model's `classes` name them, if given."""
    if classes is None:
        return _depth_by_layout(path, {file.parts[:-1] for file in files} - {()})
    known = {fold(f"{name}{end}") for name in classes for end in ("", ".0")}  # 2.0 is the class 2
    levels = (level for file in files for level in enumerate(file.parts[:-1], 1))
    depths = Counter(depth for depth, name in levels if fold(name) in known)
    return max(depths, key=depths.__getitem__, default=0)


def _depth_by_layout(path: Path, chains: set[tuple[str, ...]], depth: int = 1) -> int:
    """Find the first depth past splits and wrappers. A chain names the folders above a file.

    Raises ValueError, with both readings, where the folders may be read in two ways.
    """
    folders = {chain[:depth] for chain in chains if len(chain) >= depth}
    names, below = {x[-1] for x in folders}, {name for x in chains for name in x[depth:]}
    packaging = set(filter(is_packaging, names))
    if below and (packaging == names or (len(names) == 1 and _may_be_classes(below))):
        return _depth_by_layout(path, chains, depth + 1)
    if len(names) < 2 and packaging == names:
        return 0

    # For a folder at this depth and the first one below it that is no split: how deep that lies.
    inner: dict[tuple[str, str], int] = {}
    for chain in chains:
        plain = [at for at in range(depth, len(chain)) if not is_packaging(chain[at])]
        inner |= {(chain[depth - 1], chain[at]): at + 1 for at in plain[:1]}
    holders, within = {holder for holder, _ in inner}, {name for _, name in inner}
    is_uneven = len(names) == 1 or (holders != names and _may_be_classes(within))
    reading = f"{path}: its classes may be the folders {listing(sorted(names))}"
    if len(within) < len(inner) or holders & packaging or (is_uneven and len(holders) < len(inner)):
        raise ValueError(
            f"{reading}, or those within them, {listing(sorted(within))}; say which with "
            f"--labels {depth} or --labels {min(inner.values())}, or --labels 0 for neither"
        )
    # One folder called `train` may stand beside `bus` and `car`.
    if len(packaging) > 1 or any(map(_WRAPPER.fullmatch, packaging)):
        raise ValueError(
            f"{reading}, or those may be parts of a data set whose labels are elsewhere; say "
            f"which with --labels {depth} or --labels TABLE.csv, or --labels 0 for no labels"
        )
    splits, uses = Counter(x[:-1] for x in folders), Counter(x[-1] for x in folders)
    lone = [x for x in folders if splits[x[:-1]] == uses[x[-1]] == 1]  # such as test/unknown
    if lone and max(splits.values()) > 1:
        raise ValueError(
            f"{path.joinpath(*min(lone))} may be a class that the other splits lack, or hold "
            f"pictures without labels; keep it with --labels {depth}, or name only the other splits"
        )
    return depth


def _may_be_classes(names: Collection[str]) -> bool:
    """Whether any name may be a class. A short number may, but day1 and 2024-05-01 may not."""
    return any(re.fullmatch(r"\D+|\d{1,3}", name) for name in names)
