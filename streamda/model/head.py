"""Fitting the source model's classifier: its scaling, its weights and its temperature."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.scores import class_means, spread

CLEAR_GAIN = 0.04  # in cross-validated accuracy, for a bolder recipe to replace a safer one


class Recipe(NamedTuple):
    floor: float  # no feature's variance counts as less than this share of the mean variance
    prototypes: bool  # whether class prototypes steady the logistic regression


# Safest first. A high floor and strong shrinkage carry over best to another camera, but the floor
# mutes features that are small only because of their unit, and prototypes need classes that lie
# around their common centre.
RECIPES = (Recipe(1.0, True), Recipe(0.0, True), Recipe(0.0, False))


class Head(NamedTuple):
    centre: Vector
    scale: Vector
    weights: Matrix
    bias: Vector

    def logits(self, features: Matrix) -> Matrix:
        return (features - self.centre) / self.scale @ self.weights + self.bias

    def sharpened(self, factor: float) -> "Head":
        return self._replace(weights=factor * self.weights, bias=factor * self.bias)

    def in_units_of(self, other: "Head") -> tuple[Matrix, Vector]:
        """Return its weights and bias for rows that the other head has standardised."""
        return self.weights * (other.scale / self.scale)[:, None], self.logits(other.centre)


class Fitted(NamedTuple):
    head: Head
    accuracy: float  # cross-validated, with all classes counted alike
    held_out: Matrix  # each row's logits from a head that has not seen its fold


def fit_head(features: Matrix, labels: Indices, folds: Indices) -> Fitted:
    """Fit a classifier whose confidence is calibrated on held-out folds."""
    counts = np.bincount(labels)
    importance = 1 / counts[labels] / len(counts)
    if folds.max() < 0:  # With one row a class, nothing shows it to be better than chance.
        head = fit_recipe(features, labels, RECIPES[0])
        head = head.sharpened(calibration(head.logits(features), labels, importance))
        return Fitted(head, 1 / len(counts), head.logits(features))

    needed = -1.0  # the accuracy that the next recipe must beat
    for each in RECIPES:
        held_out: Matrix = np.zeros((len(labels), len(counts)))
        for fold in np.unique(folds[folds >= 0]):
            held = folds == fold
            held_out[held] = fit_recipe(features[~held], labels[~held], each).logits(features[held])
        right = (held_out.argmax(1) == labels) & (folds >= 0)
        if importance @ right > needed:
            accuracy, recipe, logits = min(float(importance @ right), 1.0), each, held_out
            noise = np.sqrt(accuracy * (1 - accuracy) * np.square(importance).sum())
            needed = accuracy + CLEAR_GAIN + noise
        if needed > 1:
            break

    sharpness = calibration(logits, labels, importance)
    head = fit_recipe(features, labels, recipe).sharpened(sharpness)
    return Fitted(head, accuracy, sharpness * logits)


def principal_axes(rows: Matrix, most: int) -> tuple[Matrix, Vector]:
    """Return the leading axes along which the rows vary at all, and their variances."""
    _, sizes, axes = randomized_svd(rows - rows.mean(0), min(most, *rows.shape), random_state=0)
    real = sizes > 1e-4 * sizes[0]
    return np.ascontiguousarray(axes[real].T), sizes[real] ** 2 / len(rows)


def fit_recipe(features: Matrix, labels: Indices, recipe: Recipe) -> Head:
    centre = class_means(features, labels).mean(0)  # so that a large class does not own the origin
    scale = feature_scale(features, recipe.floor)
    rows = (features - centre) / scale
    strength = np.full(len(rows), 3.0 if recipe.prototypes else 100.0)
    how = {"fit_intercept": not recipe.prototypes, "class_weight": "balanced"}
    weights, bias = logistic(rows, labels, strength, **how)
    if recipe.prototypes:
        prototypes = _prototypes(rows, labels)
        weights = weights / spread(rows @ weights) + prototypes / spread(rows @ prototypes)
    return Head(centre, scale, weights.astype(np.float32), bias.astype(np.float32))


def feature_scale(features: Matrix, floor: float) -> Vector:
    """Return divisors that give centred rows a mean squared length of 1."""
    variance = features.var(0, dtype=np.float64)
    typical = variance.mean() or 1.0
    # A feature that is constant, up to rounding, must not blow up when a camera moves it.
    constant = variance <= 1e-10 * np.square(features.mean(0, dtype=np.float64)) + 1e-70
    floored = np.where(constant, typical, np.maximum(variance, floor * typical))
    scale: Vector = np.sqrt(floored * ((variance / floored).sum() or 1.0)).astype(np.float32)
    return scale


def logistic(rows: Matrix, labels: Indices, weights: Vector, **how: Any) -> tuple[Matrix, Vector]:
    """Fit a logistic regression. Larger row `weights` regularise less, as a larger C does."""
    with warnings.catch_warnings():
        # Cross-validation judges the result, converged or not, and few rows a class are allowed.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return linear_map(LogisticRegression(max_iter=200, **how).fit(rows, labels, weights))


def linear_map(regression: Any) -> tuple[Matrix, Vector]:
    """Return a classifier's weights and bias, with a column for each class, also for two."""
    weights = regression.coef_.T
    bias = np.broadcast_to(regression.intercept_, weights.shape[1])
    if weights.shape[1] == 1:
        return np.c_[-weights, weights] / 2, np.r_[-bias, bias] / 2
    return weights, bias


def _prototypes(rows: Matrix, labels: Indices) -> Matrix:
    """Return class directions of equal length, whitened by a shrunken within-class covariance."""
    means = class_means(rows, labels)
    residuals = (rows - means[labels]) / np.float32(np.sqrt(len(rows)))
    ridge = 4 * np.square(residuals).sum() / rows.shape[1] + 1e-9
    _, sizes, axes = randomized_svd(residuals, min(192, *rows.shape), n_iter=2, random_state=0)
    weights = means.T - axes.T * (sizes**2 / (sizes**2 + ridge)) @ (axes @ means.T)
    prototypes: Matrix = weights / np.sqrt(np.maximum((means * weights.T).sum(1), 1e-12))
    return prototypes


def calibration(logits: Matrix, labels: Indices, importance: Vector) -> float:
    """Find the factor that calibrates held-out logits.

    As in Platt scaling, the targets allow for one error that the sample missed. Otherwise a source
    without errors would ask for infinite confidence.
    """
    doubt = 1 / (len(labels) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * logits, axis=1)
        own = logs[np.arange(len(labels)), labels]
        return -float(importance @ ((1 - doubt) * own + doubt * logs.mean(1)))

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 5), method="bounded").x))
