"""What the name of a column or an array says about it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

FEATURES = {"features", "feature", "feats", "feat", "fea", "feas", "fts", "x"}
FEATURES |= {"embedding", "embeddings", "emb", "vector", "vectors", "descriptor", "descriptors"}
CLASSES = {"classes", "classnames", "labelnames", "targetnames"}
# In order of preference: `label` beside `category` is clear, `class` beside `category` is not.
LABELS = (
    {"label", "labels", "truelabel", "groundtruth", "gt", "gnd", "ytrue"},
    {"class", "classname", "labelname", "category", "target", "targets"},
    {"classid", "labelid", "categoryid", "y"},
)
_BOOKKEEPING = re.compile(
    r"(true)?labels?|class|targets?|category|(ground)?truth|gt|gnd|ytrue|y?pred|predict(ed|ion)"
    r"|(unix)?times?|timestamps?|ts|date|datetime|epoch|pts|at|year|month|day|hour|minute"
    r"|ids?|uuid|index|idx|unnamed|no|nr|seq|slots?|fold|split|filename"
    r"|(row|frame|track|camera|cam|stream)(id|idx|index|no|nr|num|number)?"
    r"|(class|label|category|image|img|object|obj|sample)(id|idx|index|no|nr|num|number)"
)
_FAMILY_SIZE = 3  # x1 and x2 are a box's corners, not the start of a vector


def fold(text: str) -> str:
    """Text without the differences that people do not mean: case, padding and Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def squeeze(name: str) -> str:
    """`Class Name`, `class_name` and `className` as one word."""
    return re.sub(r"[\W_]", "", fold(name))


def is_bookkeeping(name: str) -> bool:
    """Whether a name belongs to a label, a time or an id."""
    if says_features(name) and name[-1].isdigit():
        return False  # frame_emb_0
    return any(map(_BOOKKEEPING.fullmatch, _words(name)))


def says_features(name: str) -> bool:
    """Whether a word of the name means features. In a longer name, x is mostly a coordinate."""
    return not _words(name).isdisjoint(FEATURES - {"x"})


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def stem(name: str) -> str:
    """What `emb_0` and `emb_17` have in common."""
    return re.sub(r"\d+", "#", fold(name))


def families(names: Iterable[str]) -> dict[str, list[str]]:
    """Columns that differ only by a number, by stem, each family in the order of its numbers."""
    groups = defaultdict(list)
    for name in names:
        groups[stem(name)].append(name)
    return {
        shared: sorted(group, key=lambda name: [float(n) for n in re.findall(r"\d+", name)])
        for shared, group in groups.items()
        if len(group) >= _FAMILY_SIZE
    }
