"""The classifier that does not adapt, with what adaptation needs to know of its source."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import Label, as_labels, as_rows, as_values, column_names
from streamda.model import source_file
from streamda.model.affine import Affine
from streamda.model.bar import Bar
from streamda.model.folds import assign_folds
from streamda.model.predictor import Predictor
from streamda.model.reference import Reference
from streamda.model.scores import class_means

AXES = 128
FITTED_ROWS = 50_000  # a linear classifier gains next to nothing from more
SAMPLE_ROWS = 2048


@dataclass(frozen=True, eq=False, repr=False)
class SourceModel:
    """A calibrated linear classifier and a summary of its training rows.

    Its size does not grow with the source: it holds 128 axes and about 2,048 rows at most.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> model.predict([[7, 1]]).tolist()
    ['busy']
    """

    classes: NDArray[Any]
    rows: int
    # All classes count alike. It is cross-validated, except for a user's classifier or after a
    # refit. Without labels it says only how well the classifier's answers can be learned.
    accuracy: float
    extractor: str | None
    columns: tuple[str, ...] | None

    centre: Vector
    scale: Vector
    # The rest is in standardised coordinates, where a source row's squared length is about 1.
    weights: Matrix
    bias: Vector
    class_means: Matrix
    axes: Matrix
    variances: Vector
    sample: Matrix  # shuffled, and as even over the classes as the source allows
    sample_labels: Indices

    held_out_bar: Bar | None = None  # a file of format 1 has none

    taken_over: bool = False  # whether the classifier began as a user's own
    labelled_share: float = 1.0  # of the source's rows; the others took the classifier's answers

    # After a refit, `sample` also holds cameras' rows, most under labels that are only answers.
    # This is the first model's sample in half precision, from which every later refit starts.
    first_sample: Matrix | None = None
    first_labels: Indices | None = None
    refit_verdict: source_file.RefitVerdict | None = None  # None in a file of format 2

    backbone: bytes | None = None  # the ONNX of a backbone that streamda trained
    pictures: source_file.SourcePictures | None = None  # None unless training was tried

    @classmethod
    def fit(
        cls,
        features: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        classifier: Any = None,
        extractor: str | None = None,
        columns: Sequence[str] | None = None,
        one_each: bool = False,
    ) -> "SourceModel":
        """Learn from labelled rows. Labels are integers or strings, and come back as the same.

        Give rows in order of time, and in `groups` the camera of each: the accuracy and the
        confidence are then those on rows unlike the ones learned from. `columns`, by default a
        data frame's own, are the names by which later frames are matched.
        `extractor` names what made the vectors, so that the daemon can refuse another's.
        `one_each` allows a source with one row a class, whose labels are otherwise taken for ids.

        With `classifier`, the model gives that one's answers. The rows then only describe the
        source, and any or all of their labels may be None. It is a fitted linear scikit-learn model
        or pipeline, the path of an ONNX head, or a mapping from each class to its embeddings.
        """
        # Only fitting needs scikit-learn, which takes a second to import.
        from streamda.model.classifier import read_classifier
        from streamda.model.head import fit_head, principal_axes
        from streamda.model.takeover import Takeover

        names = column_names(features)
        table = as_rows(features, columns=names, argument="features")
        columns = names if columns is None else columns
        values = _checked_labels(labels, len(table), needed=classifier is None)
        cameras = _number_groups(groups, len(table))
        if not np.ptp(table, axis=0).any():
            raise ValueError("all rows are the same, so there is nothing to learn from them")
        if columns is not None and len(columns) != table.shape[1]:
            raise ValueError(f"{len(columns)} column names for rows of {table.shape[1]} values")
        if classifier is None:
            theirs, (classes, numbers) = None, _number_classes(values, one_each)
        else:
            theirs = Takeover.of(read_classifier(classifier, columns), table, values)
            classes, table, numbers = theirs.classes, theirs.rows, theirs.numbers
            cameras = np.resize(cameras, len(table))

        chosen = even_sample(numbers, FITTED_ROWS)
        in_time = np.sort(chosen)
        folds = assign_folds(table[in_time], numbers[in_time], cameras[in_time])
        fitted, numbers = table[chosen], numbers[chosen]
        folds = folds[np.searchsorted(in_time, chosen)]
        own = fit_head(fitted, numbers, folds)
        head, accuracy, held_out = theirs.in_place_of(own, fitted) if theirs else own
        rows = (fitted - head.centre) / head.scale
        axes, variances = principal_axes(rows, AXES)
        kept = even_sample(numbers, SAMPLE_ROWS)
        return cls(
            classes=classes,
            rows=len(values),
            accuracy=accuracy,
            extractor=extractor,
            columns=None if columns is None else tuple(map(str, columns)),
            **head._asdict(),
            class_means=class_means(rows, numbers),
            axes=axes,
            variances=variances,
            sample=rows[kept],
            sample_labels=numbers[kept],
            held_out_bar=Bar.of(held_out[folds >= 0]) if folds.max() >= 0 else None,
            taken_over=theirs is not None,
            labelled_share=1 - values.count(None) / len(values),
        )

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def affine(self) -> Affine:
        return Affine(self.weights, self.bias)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(0, "source", self.centre, self.weights / self.scale[:, None], self.bias)

    @cached_property
    def reference(self) -> Reference:
        classifier = self.weights, self.bias
        return Reference(*classifier, self.class_means, self.axes, self.sample, self.sample_labels)

    @cached_property
    def bar(self) -> Bar:
        """The open setting's threshold. Without held-out rows, it comes out a little high."""
        return self.held_out_bar or Bar.of(self.logits(self.sample))

    @cached_property
    def fingerprint(self) -> str:
        """Tells this model from any other, so that one's state is never used with another."""
        return source_file.fingerprint(self._fields())

    def checked(self, rows: ArrayLike) -> Matrix:
        """Return a user's rows as float32 in this model's order of columns, or raise ValueError."""
        return as_rows(rows, self.width, self.columns)

    def standardise(self, rows: Matrix) -> Matrix:
        standardised = rows - self.centre
        standardised /= self.scale
        return standardised

    def restore_units(self, standardised: Matrix) -> Matrix:
        return standardised * self.scale + self.centre

    def logits(self, standardised: Matrix) -> Matrix:
        return standardised @ self.weights + self.bias

    def predict_proba(self, rows: ArrayLike) -> Matrix:
        """Return each row's class probabilities, in the order of `classes`."""
        return self.predictor.probabilities(self.checked(rows))

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = self.classes[self.predict_proba(rows).argmax(1)]
        return labels

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that only its owner can read."""
        source_file.write(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        return source_file.encode(self._fields())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "SourceModel":
        found = source_file.read(Path(path))
        found["classes"] = np.array(found["classes"])
        found["backbone"] = None if found.get("backbone") is None else found["backbone"].tobytes()
        return msgspec.convert(found, cls)

    def _fields(self) -> source_file.Fields:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        backbone = np.frombuffer(self.backbone, np.uint8) if self.backbone else None
        return stored | {"classes": self.classes.tolist(), "backbone": backbone}

    def __repr__(self) -> str:
        return f"SourceModel(width={self.width}, classes={len(self.classes)}, rows={self.rows})"


def _checked_labels(labels: ArrayLike | None, rows: int, *, needed: bool) -> list[Label | None]:
    values = as_labels([None] * rows if labels is None else labels, rows)
    kind = next((type(value) for value in values if value is not None), None)
    for row, value in enumerate(values, 1):
        if value is None and needed:
            raise ValueError(
                f"row {row} has the label None or NaN; labels are needed for all rows that a "
                "source model is fitted on, so leave the others out, or give a classifier"
            )
        if value is not None and type(value) is not kind:
            raise ValueError(
                f"row {row} has the label {value!r}; labels must be all integers or all strings"
            )
    return values


def _number_classes(values: list[Label | None], one_each: bool) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, and each row's place among them."""
    classes, numbers = np.unique(np.array(values), return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"a classifier needs two classes or more; the labels hold {len(classes)}")
    if len(classes) == len(values) and not one_each:
        raise ValueError("no two rows have the same label: these look like ids, not classes")
    return classes, numbers


def _number_groups(groups: ArrayLike | None, rows: int) -> Indices:
    if groups is None:
        return np.zeros(rows, np.int64)
    values = as_values(groups, rows, "groups")
    if None in values:
        raise ValueError(f"groups has no value for row {values.index(None) + 1}")
    return np.unique(list(map(str, values)), return_inverse=True)[1]


def even_sample(labels: Indices, size: int) -> Indices:
    """Return shuffled row numbers. The classes take turns, so a small class keeps all its rows."""
    rng = np.random.default_rng(0)
    grouped = np.lexsort((rng.random(len(labels)), labels))
    turn = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    size = max(size, 2 * (int(labels.max()) + 1))
    return rng.permutation(grouped[np.argsort(turn, kind="stable")[:size]])
