"""What `streamda fit --classifier` reads, and what it can say of that classifier afterwards."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from streamda.cli.views.output import headed
from streamda.files.formats import ENDINGS
from streamda.files.reader import read_recording
from streamda.files.recording import Source
from streamda.files.table import listing
from streamda.model.classifier import Classifier, read_classifier
from streamda.model.source import SourceModel
from streamda.model.takeover import FEWEST_CLASS_ROWS


def read(path: Path, classes: str | None) -> Classifier:
    """Read an ONNX file, or a feature file whose rows are the embeddings of classes."""
    names = [name.strip() for name in classes.split(",")] if classes else None
    if path.suffix.lower() not in ENDINGS:
        theirs = read_classifier(path)
        return theirs._replace(names=names or theirs.names)
    table, embeddings = read_recording(path), defaultdict(list)
    if table.labelled and None in table.labels:
        raise ValueError(f"{path}: row {table.labels.index(None) + 1} names no class")
    for number, (label, row) in enumerate(zip(table.labels, table.features, strict=True)):
        embeddings[number if label is None else label].append(row)
    return read_classifier(dict(sorted(embeddings.items())))._replace(names=names)


def report(model: SourceModel, source: Source, path: Path) -> None:
    """Print the classifier's accuracy on the labelled rows, and what is left unchecked."""
    answers = model.predict(source.features).astype(str)
    told = np.array([label is not None for label in source.labels])
    labels = np.where(told, np.array(source.labels, object).astype(str), answers)
    if told.any():
        recalls = [np.mean(answers[told & (labels == x)] == x) for x in set(labels[told])]
        rows = f"as {path} answers the {told.sum():,} labelled rows"
        headed("Accuracy", f"{np.mean(recalls):.1%} {rows}, all classes counted alike")
    if not told.all():
        headed(
            "Unchecked",
            f"{np.sum(~told):,} rows have no label, so the classifier's answers stand in for them. "
            "fit cannot check on these rows how accurate it is, whether its confidence is right, "
            "or whether the class names are in the order of its outputs.",
        )
    counts = Counter(labels)
    if few := [x for x in model.classes.astype(str) if counts[x] < FEWEST_CLASS_ROWS]:
        headed("Unchecked", f"These classes have too few rows to know well: {listing(few)}")
