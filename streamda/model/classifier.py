"""Reads a user's classifier: a scikit-learn model, an ONNX file or class embeddings."""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Matrix
from streamda.inputs import as_labels, as_rows
from streamda.model.scores import unit

NOT_AFFINE = (
    "the classifier is not affine, and streamda adapts only a linear, cosine or prototype head; "
    "have the cameras send what its last linear layer takes (its last hidden layer), and give "
    "that layer alone"
)


class Classifier(NamedTuple):
    """What streamda needs of a classifier, whichever library made it."""

    scores: Callable[[Matrix], NDArray[Any]]  # one for each class, or one for the second of two
    answers: Callable[[Matrix], NDArray[Any]]  # classes, or probabilities in their order
    classes: list[Any] | None = None  # None if it only numbers its outputs
    width: int | None = None
    log_odds: bool = True  # false for a margin, which says nothing of a probability
    names: Sequence[str] | None = None  # the user's, for its classes 0, 1, ...
    takes_pictures: bool = False  # whether its file holds a backbone too


def read_classifier(given: Any, columns: Sequence[str] | None = None) -> Classifier:
    """Take a fitted scikit-learn model, an ONNX file's path, or a mapping of class embeddings."""
    if isinstance(given, Classifier):
        return given
    if isinstance(given, str | PathLike):
        return _from_onnx(Path(given))
    if isinstance(given, Mapping):
        return _from_embeddings(given)
    if hasattr(given, "fit") and hasattr(given, "predict"):
        return _from_scikit_learn(given, columns)
    raise ValueError(
        "classifier must be a fitted scikit-learn model, the path of an ONNX file, or a "
        f"mapping from classes to their embeddings, not a {type(given).__name__}; "
        "torch.onnx.export writes one for a torch layer"
    )


def quoted(classes: list[Any]) -> str:
    """List classes for a message, with quotes that tell the text "1" from the number 1."""
    return ", ".join(map(repr, classes[:12])) + (", ..." if len(classes) > 12 else "")


def _from_embeddings(embeddings: Mapping[Any, Any]) -> Classifier:
    """Make a cosine head. A class with several vectors gets their mean direction."""
    classes = as_labels(list(embeddings), len(embeddings), "classes")
    tables = [as_rows(each, argument="class embeddings") for each in embeddings.values()]
    if len(tables) < 2 or len({each.shape[1] for each in tables}) > 1 or None in classes:
        raise ValueError("class embeddings must be of one width, for two named classes or more")
    weights = unit(np.array([unit(each).mean(0) for each in tables])).T
    if empty := [name for name, each in zip(classes, weights.T, strict=True) if not each.any()]:
        raise ValueError(f"the embedding of {quoted(empty)} is all zeros, so it has no direction")

    def scores(rows: Matrix) -> Matrix:
        return rows @ weights

    return Classifier(scores, scores, classes, len(weights), log_odds=False)


def _from_scikit_learn(model: Any, columns: Sequence[str] | None) -> Classifier:
    if not hasattr(model, "classes_"):
        raise ValueError(f"the {type(model).__name__} is not fitted, or is not a classifier")
    if not hasattr(model, "decision_function"):
        raise ValueError(
            f"the {type(model).__name__} has no decision_function; if it wraps a linear model, "
            f"give that one. Otherwise {NOT_AFFINE}"
        )
    names = list(getattr(model, "feature_names_in_", ()))
    if names and columns is not None and sorted(columns) != sorted(names):
        odd = sorted(set(columns) ^ set(names))
        raise ValueError(f"the classifier and the rows differ in the columns {quoted(odd)}")

    def table(rows: Matrix) -> Any:
        if not names:
            return rows.copy()  # a scaler may be set to work in place
        import pandas  # which the model was fitted with

        return pandas.DataFrame(rows, columns=list(columns or names), copy=True)[names]

    *steps, last = [step for _, step in getattr(model, "steps", [("", model)])]

    def scores(rows: Matrix) -> Any:
        if not hasattr(last, "centroids_"):
            return model.decision_function(table(rows))
        # The decision_function of a NearestCentroid is not what it predicts by.
        points = np.asarray(model[:-1].transform(table(rows)) if steps else table(rows))
        return points @ last.centroids_.T - np.square(last.centroids_).sum(1) / 2

    return Classifier(
        scores=scores,
        answers=lambda rows: model.predict(table(rows)),
        classes=np.asarray(model.classes_).tolist(),
        width=getattr(model, "n_features_in_", None),
        log_odds=hasattr(model, "predict_log_proba") and not hasattr(last, "centroids_"),
    )


def _from_onnx(path: Path) -> Classifier:
    """Take the head of a whole picture classifier, or all of a model that takes vectors."""
    from streamda.model import graphs  # which loads onnxruntime

    model = graphs.load(path)
    layer, kinds = graphs.last_linear_layer(model), {node.op_type for node in model.graph.node}
    start = layer.features if layer and graphs.takes_pictures(model) else None
    if graphs.takes_pictures(model) and not start:
        raise ValueError(f"{path} does not end in a dense layer of floats: {NOT_AFFINE}")
    classes: list[Any] | None
    log_odds, answer, sigmoid = True, model.graph.output[0].name, False
    scores = layer.scores if layer else ""
    if layer and layer.node.op_type == "LinearClassifier":  # skl2onnx builds its softmax in.
        settings = {setting.name: setting for setting in layer.node.attribute}
        if names := settings.get("classlabels_strings"):
            classes = [name.decode() for name in names.strings]
        else:
            classes = list(settings["classlabels_ints"].ints)
        log_odds = "post_transform" in settings and settings["post_transform"].s != b"NONE"
        if log_odds:
            sigmoid = settings["post_transform"].s == b"LOGISTIC"
            settings["post_transform"].s = b"NONE"
    elif (classes := graphs.class_table(model)) is not None:  # skl2onnx's, node by node
        log_odds, sigmoid = bool(kinds & {"Softmax", "Sigmoid", "Exp"}), "Sigmoid" in kinds
    elif not layer or not (layer.decides or "Exp" in kinds):  # as a cosine or a distance may be
        scores = graphs.final_scores(model)
    # Two classes get a score and its negative, but the odds are those of one alone.
    first = -1 if sigmoid and len(classes or ()) == 2 else 0
    try:
        session = graphs.Session(graphs.cut(model, [scores, answer], start))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Classifier(
        scores=lambda rows: session.run(rows, scores).reshape(len(rows), -1)[:, first:],
        answers=lambda rows: session.run(rows, answer),
        classes=classes,
        width=session.shape[-1] if session.shape else None,
        log_odds=log_odds,
        names=_own_names(graphs.config_file(path, "config.json"), metadata) if start else None,
        takes_pictures=start is not None,
    )


def _own_names(config_file: Path, metadata: dict[str, str]) -> list[str] | None:
    """Read the classes in Ultralytics' metadata, or in Hugging Face's or timm's config.json."""
    with suppress(OSError, ValueError, SyntaxError, LookupError, TypeError, AttributeError):
        if "names" in metadata:
            found = ast.literal_eval(metadata["names"])
        else:
            config = json.loads(config_file.read_bytes())
            found = config.get("id2label") or config["label_names"]
        names = found if isinstance(found, list) else [found[n] for n in sorted(found, key=int)]
        return None if names[0] == "LABEL_0" else list(map(str, names))
    return None
