"""What `streamda fit --classifier` reads, and what it can say of that classifier afterwards."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from streamda.cli.views.output import headed
from streamda.files.formats import ENDINGS, read_table
from streamda.files.reader import CLASSES, Layout, read_recording
from streamda.files.recording import Source
from streamda.files.table import listing, squeeze
from streamda.model.classifier import Classifier, read_classifier
from streamda.model.source import SourceModel
from streamda.model.takeover import FEWEST_CLASS_ROWS

_NAME_LISTS = {*CLASSES, "name", "names", "prompts"}


def read_onnx(path: Path | None, layout: Layout) -> Classifier | None:
    """Read an ONNX classifier. A feature file is left for `read_embeddings`."""
    if path is None or path.suffix.lower() in ENDINGS:
        return None
    theirs = read_classifier(path)
    return theirs._replace(names=layout.class_names or theirs.names)


def read_embeddings(
    path: Path, layout: Layout, width: int, columns: Sequence[str] | None
) -> Classifier:
    """Read a feature file of class embeddings, for rows of this width and with these columns."""
    table = read_recording(path, Layout(classes=layout.classes, decimal=layout.decimal), width)
    vectors, embeddings = table.features, defaultdict(list)
    if table.columns and sorted(table.columns) == sorted(columns or ()):
        vectors = vectors[:, list(map(table.columns.index, columns or ()))]
    names = table.labels if table.labelled else layout.class_names or _names_beside(path)
    if None in names:
        raise ValueError(f"{path}: row {list(names).index(None) + 1} names no class")
    if names and len(names) != len(vectors):
        raise ValueError(f"{path} holds {len(vectors):,} embeddings, but {len(names):,} are named")
    for name, vector in zip(names or range(len(vectors)), vectors, strict=True):
        embeddings[name].append(vector)
    theirs = read_classifier(embeddings)
    if table.labelled:
        return theirs
    # Names that only go by position are checked against the labelled rows, as an ONNX file's are.
    return theirs._replace(classes=None, names=theirs.classes if names else None)


def _names_beside(path: Path) -> list[str]:
    """Return the file's own list of names, as in `savez(path, embeddings=..., classes=...)`."""
    found = (x for name, x in read_table(path).columns.items() if squeeze(name) in _NAME_LISTS)
    return [str(name).strip() for name in next(found, ())]


def report(model: SourceModel, source: Source) -> None:
    """Print the classifier's accuracy on the labelled rows, and what is left unchecked."""
    answers, hits = model.predict(source.features).astype(str), defaultdict(list)
    for label, answer in zip(source.labels, answers, strict=True):
        hits[label].append(answer == str(label))
    if unlabelled := hits.pop(None, []):
        unknown = "its accuracy, its confidence, or that the names are in the order of its outputs"
        counted = f"{len(unlabelled):,} rows have no label, so the classifier's answers stand in"
        headed("Unchecked", f"{counted}. On them, fit cannot check {unknown}.")
    if hits:
        accuracy = fmean(map(fmean, hits.values()))
        headed("Accuracy", f"{accuracy:.1%} on the labelled rows, all classes counted alike")
    else:
        headed("Classes", listing(model.classes, 12))
    pairs = zip(source.labels, answers, strict=True)
    counts = Counter(answer if label is None else str(label) for label, answer in pairs)
    if few := [x for x in model.classes.astype(str) if counts[x] < FEWEST_CLASS_ROWS]:
        headed("Unchecked", f"These classes have too few rows to know well: {listing(few)}")
