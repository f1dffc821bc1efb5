"""The test by which `fit` chooses between a trained backbone and a frozen one."""

from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter

from streamda.arrays import Matrix
from streamda.model.bar import Bar
from streamda.model.folds import assign_folds
from streamda.model.head import calibration
from streamda.model.source import SourceModel, even_sample
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.samples import Row, numbered, read, read_sample
from streamda.pictures.training import TEST_STEPS, Training, fitted

FOLDS = 4  # one of which is held out
SCORED_PICTURES = 300  # at most


class Comparison(NamedTuple):
    """Accuracies on the held-out pictures, with all classes counted alike."""

    trained: float
    frozen: float
    held_out: str  # which pictures those were, in words
    model: SourceModel  # on the briefly trained backbone, and calibrated on those pictures


def compare(
    start: Backbone, frozen: Backbone, rows: list[Row], vectors: Matrix, training: Training
) -> Comparison:
    """Train briefly without a quarter of the rows, and score both backbones on that quarter.

    `vectors` are the frozen backbone's. Whole cameras are held out. One camera's later pictures are
    much like its earlier ones, so there a stretch of time is scored under simulated faults.
    """
    names = np.array([row.label for row in rows])
    labels, cameras = numbered(names.tolist()), numbered([row.camera for row in rows])
    folds = assign_folds(vectors, labels, cameras, FOLDS)
    kept, held = np.flatnonzero(folds != folds.max()), np.flatnonzero(folds == folds.max())
    source = read_sample([rows[number] for number in kept], start)
    model, trained = fitted(start, source, None, training, TEST_STEPS)
    rival = SourceModel.fit(vectors[kept], names[kept], groups=cameras[kept])

    whole = len(set(cameras[held]) - set(cameras[kept]))
    held = held[even_sample(labels[held], SCORED_PICTURES)]
    truth = labels[held]
    importance = 1 / np.bincount(truth)[truth] / len(set(truth))

    def score(model: SourceModel, backbone: Backbone) -> tuple[float, Matrix]:
        pixels = list(read([rows[number] for number in held], backbone))
        if not whole:
            pixels = [with_fault(each, seed) for seed, each in enumerate(pixels)]
        logits = model.logits(model.standardise(backbone.embed(pixels)))
        return min(float(importance @ (logits.argmax(1) == truth)), 1.0), logits

    accuracy, logits = score(model, trained)
    factor = calibration(logits, truth, importance)
    model = replace(model, weights=factor * model.weights, bias=factor * model.bias)
    model = replace(model, accuracy=accuracy, held_out_bar=Bar.of(factor * logits))
    which = f"of {whole} held-out camera(s)" if whole else "held out, with simulated faults"
    return Comparison(accuracy, score(rival, frozen)[0], f"{len(held):,} pictures {which}", model)


def with_fault(pixels: NDArray[np.uint8], seed: int) -> NDArray[np.uint8]:
    """A picture as another camera might see it. A seed gives the same fault at any size.

    Training has faults of its own. Those would favour the backbone that was trained on them.
    """
    rng, picture = np.random.default_rng(seed), Image.fromarray(pixels)
    picture = picture.rotate(rng.uniform(-12, 12), Image.Resampling.BILINEAR, fillcolor="grey")
    for enhancer in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        picture = enhancer(picture).enhance(rng.uniform(0.5, 1.3))
    picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.012) * picture.width))
    picture.save(compressed := BytesIO(), "JPEG", quality=int(rng.integers(30, 90)))
    return np.asarray(Image.open(compressed))
