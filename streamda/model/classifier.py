"""Taking over a user's own classifier, as the affine map that gives its answers.

The map is measured, not read from the classifier's insides: a step along each feature gives one
row of weights. So any chain of affine steps works, and anything else fails the check that follows.
"""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Matrix
from streamda.model.affine import Affine
from streamda.model.scores import contrasts

CHECKED_ROWS = 512
STEP = 64.0  # in standard deviations: far enough for float32's rounding not to count
TOLERANCE = 1e-2  # of the scores' spread; half precision stays within it
BLENDED_ROWS = 2048
TIE = 1e-3  # of the scores' spread: classes this close may come in either order
PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth", ".ckpt")
NOT_AFFINE = (
    "the classifier is not affine, and streamda adapts only a linear one; have the cameras send "
    "what its last linear layer takes (its last hidden layer), and give that layer alone"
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
    """From a fitted scikit-learn model or pipeline, or from the path of an ONNX file."""
    if isinstance(given, Classifier):
        return given
    if isinstance(given, str | PathLike):
        return _from_onnx(Path(given))
    if hasattr(given, "fit") and hasattr(given, "predict"):
        return _from_scikit_learn(given, columns)
    raise ValueError(
        "classifier must be a fitted scikit-learn model or the path of an ONNX file, not a "
        f"{type(given).__name__}; torch.onnx.export writes one for a torch layer"
    )


def affine_map(
    classifier: Classifier, rows: Matrix, labels: Indices, classes: NDArray[Any]
) -> Affine:
    """Its map of raw rows, with the outputs in the order of `classes`, which `labels` index."""
    if classifier.width not in (None, rows.shape[1]):
        raise ValueError(
            f"the classifier takes {classifier.width:,} values, but the rows have {rows.shape[1]:,}"
        )
    sample = rows[:: -(-len(rows) // CHECKED_ROWS)].astype(np.float64)
    found = _measure(classifier, sample)
    _check(classifier, found, sample)
    order = _output_order(classifier, len(found.bias), classes.tolist())
    found = Affine(found.weights[:, order], found.bias[order])
    if classifier.classes is None or classifier.names:
        _check_order(found.answers(rows), labels, classes.tolist(), order)
    return found


def _measure(classifier: Classifier, sample: Matrix) -> Affine:
    centre = sample.mean(0).astype(np.float32).astype(np.float64)
    deviation = sample.std(0)
    # A feature that is constant here still has a weight, which a camera may bring into play.
    sizes = np.where(deviation > 0, deviation, np.maximum(np.abs(centre), deviation.mean()))
    steps = STEP * np.maximum(sizes, 1e-3 * np.abs(centre))
    bias = _class_scores(classifier, centre[None])[0]
    weights = np.empty((len(centre), len(bias)))
    for start in range(0, len(centre), CHECKED_ROWS):
        block = slice(start, start + CHECKED_ROWS)
        moves = np.eye(len(steps[block]), len(centre), start) * steps
        weights[block] = (_class_scores(classifier, centre + moves) - bias) / steps[block, None]
    return Affine(weights, bias - centre @ weights)


def _class_scores(classifier: Classifier, rows: Matrix) -> Matrix:
    scores = np.asarray(classifier.scores(rows), np.float64).reshape(len(rows), -1)
    return contrasts(np.c_[np.zeros(len(rows)), scores] if scores.shape[1] == 1 else scores)


def _check(classifier: Classifier, found: Affine, sample: Matrix) -> None:
    """Refuse a map that does not give the classifier's scores and answers."""
    # Far from the source too, where a camera may be, and a bend that the source never reaches.
    for rows in (sample.mean(0) - STEP / 8 * (sample - sample.mean(0)), sample):
        true, scores = _class_scores(classifier, rows), found.logits(rows)
        slack = TOLERANCE * (true - true.mean(0)).std()
        if not np.abs(scores - true).max() < slack:
            raise ValueError(NOT_AFFINE)
    # Few of the source's rows lie near a border, where a vote or a threshold would show.
    rng = np.random.default_rng(0)
    one, other = sample[rng.integers(len(sample), size=(2, BLENDED_ROWS))]
    _check_answers(classifier, found, one + rng.random((BLENDED_ROWS, 1)) * (other - one))


def _check_answers(classifier: Classifier, found: Affine, rows: Matrix) -> None:
    true, scores = _class_scores(classifier, rows), found.logits(rows)
    rounding = 2 * np.abs(scores - true).max() + TIE * true.std()
    answers = np.asarray(classifier.answers(rows)).reshape(len(rows), -1)
    if answers.shape == scores.shape:  # a saturated probability may tie with another
        same = answers[np.arange(len(rows)), scores.argmax(1)] == answers.max(1)
    elif answers.dtype.kind == "f" and classifier.classes is None:
        return  # a lone score or its sigmoid, which the user's own code turns into an answer
    else:
        classes = np.array(classifier.classes or range(scores.shape[1]))
        same = len(classes) == scores.shape[1] and answers[:, 0] == classes[scores.argmax(1)]
    second, best = np.sort(scores, axis=1)[:, -2:].T
    if not (same | (best - second <= rounding)).all():
        raise ValueError(
            "the classifier does not answer with the class of its highest linear score, so no "
            "linear model has its answers; give one without a vote or a moved threshold"
        )


def _output_order(classifier: Classifier, outputs: int, classes: list[Any]) -> list[int]:
    """For each of the labels' classes, the classifier's output."""
    own = classifier.classes
    if classifier.names and own in (None, list(range(len(classifier.names)))):
        own = list(classifier.names)
    if own is None:
        own = classes  # sorted, as scikit-learn's LabelEncoder and torchvision number them
    if len(own) != outputs:
        raise ValueError(
            f"the classifier tells {outputs:,} classes apart, but {len(own):,} are named; give "
            "labelled rows of each of its classes, and of no other"
        )
    # A file may spell as text the classes that the classifier knows as numbers, or the reverse.
    places = {str(name): place for place, name in enumerate(own)} | {
        name: place for place, name in enumerate(own)
    }
    order = [places.get(name, places.get(str(name), -1)) for name in classes]
    if -1 in order:
        raise ValueError(
            f"the label {classes[order.index(-1)]!r} is no class of the classifier, which has "
            f"{_listing(own)}; use those as labels, or name its classes 0, 1, ... with --classes"
        )
    if lacking := [name for place, name in enumerate(own) if place not in order]:
        raise ValueError(
            f"the classifier's classes {_listing(lacking)} have no labelled row; streamda needs "
            "some of each, to know what that class looks like"
        )
    return order


def _check_order(answers: Indices, labels: Indices, classes: list[Any], order: list[int]) -> None:
    """Refuse to put names on numbered outputs when the rows plainly show another order."""
    from scipy.optimize import linear_sum_assignment

    shares = np.zeros((len(classes), len(classes)))
    np.add.at(shares, (answers, labels), 1 / np.bincount(labels)[labels])
    answered, meant = linear_sum_assignment(shares, maximize=True)
    moved = answered != meant
    if moved.any() and (shares[answered, meant] - shares.diagonal())[moved].mean() > 0.5:
        likely = [classes[meant[place]] for place in np.argsort(order)]
        raise ValueError(
            f"the classifier's outputs seem to mean {_listing(likely)}, in that order; say so "
            "with --classes A,B,..., or number the labels 0, 1, ... as it does"
        )


def _listing(classes: list[Any]) -> str:
    return ", ".join(map(repr, classes[:12])) + (", ..." if len(classes) > 12 else "")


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
        raise ValueError(f"the classifier and the rows differ in the columns {_listing(odd)}")

    def table(rows: Matrix) -> Any:
        if not names:
            return rows.copy()  # a scaler may be set to work in place
        import pandas  # which the model was fitted with

        return pandas.DataFrame(rows, columns=list(columns or names), copy=True)[names]

    return Classifier(
        scores=lambda rows: model.decision_function(table(rows)),
        answers=lambda rows: model.predict(table(rows)),
        classes=np.asarray(model.classes_).tolist(),
        width=getattr(model, "n_features_in_", None),
        log_odds=hasattr(model, "predict_log_proba"),
    )


def _from_onnx(path: Path) -> Classifier:
    """The head of a whole picture classifier, or all of a model that takes vectors."""
    from streamda.model import graphs

    if path.suffix.lower() in PICKLES:
        raise ValueError(
            f"{path} is a pickle, which can run any code as it loads, so streamda does not open "
            "it; export it to ONNX, or load it yourself and call SourceModel.fit(classifier=...)"
        )
    model = graphs.load(path)
    layer = graphs.last_linear_layer(model)
    if layer is None:
        raise ValueError(f"{path} does not end in a dense layer of floats: {NOT_AFFINE}")
    classes: list[Any] | None
    log_odds, answer, sigmoid = True, model.graph.output[0].name, False
    if layer.node.op_type == "LinearClassifier":  # skl2onnx's, which has its softmax built in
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
        kinds = {node.op_type for node in model.graph.node}
        log_odds, sigmoid = bool(kinds & {"Softmax", "Sigmoid", "Exp"}), "Sigmoid" in kinds
    # Two classes get a score and its negative, but the odds are those of one alone.
    first = -1 if sigmoid and len(classes or ()) == 2 else 0
    start = layer.features if graphs.takes_pictures(model) else None
    try:
        session = graphs.Session(graphs.cut(model, [layer.scores, answer], start))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return Classifier(
        scores=lambda rows: session.run(rows, layer.scores).reshape(len(rows), -1)[:, first:],
        answers=lambda rows: session.run(rows, answer),
        classes=classes,
        width=session.shape[-1] if session.shape else None,
        log_odds=log_odds,
        takes_pictures=start is not None,
    )
