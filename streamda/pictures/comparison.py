"""The test by which `fit` chooses between a trained backbone and a frozen one."""

from io import BytesIO
from typing import Any, NamedTuple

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
from streamda.pictures.training import TEST_STEPS, Training, calibrated, fitted

FOLDS = 4  # one of which is held out
SCORED_PICTURES, FAULTS = 300, 4  # at most: in all, and for one picture
FEW_PICTURES = 50  # a test on fewer says little


class Outcome(NamedTuple):
    models: dict[str, SourceModel]  # "trained", "untrained" and "frozen", as scored and calibrated
    choice: str
    held_out: str  # which pictures were scored, in words


def compare(
    start: Backbone, frozen: Backbone, rows: list[Row], vectors: Matrix, training: Training
) -> Outcome:
    """Train briefly without a quarter of the rows, and score each candidate on that quarter.

    `vectors` are the frozen backbone's. Whole cameras are held out. One camera's later pictures are
    much like its earlier ones, so there a stretch of time is scored under simulated faults.
    """
    names = np.array([row.label for row in rows])
    labels, cameras = numbered(names.tolist()), numbered([row.camera for row in rows])
    folds = assign_folds(vectors, labels, cameras, FOLDS)
    by_camera = np.sum(folds == folds.max()) >= min(FEW_PICTURES, len(rows) / (2 * FOLDS))
    folds = folds if by_camera else assign_folds(vectors, labels, None, FOLDS)
    kept, held = np.flatnonzero(folds != folds.max()), np.flatnonzero(folds == folds.max())
    source = read_sample([rows[number] for number in kept], start)
    candidates = {"trained": fitted(start, source, None, training, TEST_STEPS)}
    if start is not frozen:
        candidates["untrained"] = fitted(start, source, None, training, steps=0)
    candidates["frozen"] = SourceModel.fit(vectors[kept], names[kept], groups=cameras[kept]), frozen

    whole = len(set(cameras[held]) - set(cameras[kept])) if by_camera else 0
    held = held[even_sample(labels[held], SCORED_PICTURES)]
    which = f"of {whole} held-out camera(s)" if whole else "held out, with simulated faults"
    which = f"{len(held):,} pictures {which}"
    held = held if whole else np.tile(held, min(SCORED_PICTURES // len(held), FAULTS) or 1)
    truth, models, credit = labels[held], {}, {}
    importance = 1 / np.bincount(truth)[truth] / len(set(truth))  # all classes count alike
    for name, (model, backbone) in candidates.items():
        seen = vectors[held]
        if name != "frozen" or not whole:
            pixels = enumerate(read([rows[number] for number in held], backbone))
            seen = backbone.embed([x if whole else with_fault(x, seed) for seed, x in pixels])
        logits = model.logits(model.standardise(seen))
        right = logits.argmax(1) == truth
        credit[name] = np.bincount(numbered(held.tolist()), importance * right)
        accuracy, factor = min(float(credit[name].sum()), 1), calibration(logits, truth, importance)
        models[name] = calibrated(model, factor, accuracy, Bar.of(factor * logits))
    return Outcome(models, choose(credit, same_camera=not whole), which)


def choose(credit: dict[str, NDArray[Any]], same_camera: bool) -> str:
    """Name the candidate that wins. `credit` is what each picture adds to its accuracy.

    Training must beat the backbone that it starts from by a standard error. It needs two on its own
    camera, where it also gains from what other cameras do not share.
    """
    scores = {name: round(float(each.sum()), 9) for name, each in credit.items()}
    gain = credit["trained"] - credit.get("untrained", credit["frozen"])
    is_clear = gain.sum() > (2 if same_camera else 1) * np.linalg.norm(gain)
    if is_clear and scores["trained"] >= scores["frozen"]:
        return "trained"
    untrained_wins = len(gain) >= FEW_PICTURES and scores.get("untrained", 0) > scores["frozen"]
    return "untrained" if untrained_wins else "frozen"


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
