"""Fits the first source model on pictures, with a trained backbone if that wins a test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter

from streamda.arrays import Matrix
from streamda.files.reader import Layout
from streamda.files.recording import Recording, Source, join
from streamda.jobs import Progress
from streamda.model.bar import Bar
from streamda.model.folds import assign_folds
from streamda.model.head import calibration
from streamda.model.source import SourceModel, even_sample
from streamda.model.source_file import SourcePictures
from streamda.pictures import training
from streamda.pictures.backbone import loading
from streamda.pictures.backbone.loading import Choice
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.embedding import Sampling, as_text
from streamda.pictures.recordings import read_pictures, sampling_for, with_range
from streamda.pictures.samples import Row, numbered, read, read_sample, rows_of
from streamda.pictures.training import TEST_STEPS, Training, calibrated, fitted

FOLDS = 4  # one of which is held out
SCORED_PICTURES, FAULTS = 300, 4  # at most: in all, and for one picture
FEW_PICTURES = 50  # a test on fewer says little


def fit_folders(
    folders: Sequence[Path], choice: Choice, progress: Progress, train: bool
) -> SourceModel:
    """Fit as `streamda fit` does on a folder for each camera, with a folder for each class."""
    fit = BackboneFit(with_range(choice, folders), Training() if train else None, progress)
    recordings = [fit.read(folder, fit.frozen) for folder in folders]
    source, name = join(recordings, unlabelled=(), match_case=True), str(fit.frozen.extractor)
    frozen = SourceModel.fit(
        source.features, source.labels, groups=source.groups, extractor=name, one_each=True
    )
    return fit.better_model(frozen, recordings, source, Layout(), ())


@dataclass
class BackboneFit:
    """Opens the frozen backbone and the one to train. If `how` is None, nothing is trained."""

    choice: Choice
    how: Training | None
    progress: Progress
    rate: float | None = None
    regions: Path | None = None

    def __post_init__(self) -> None:
        if self.how and not self.how.dask:
            training.check_torch()
        self.frozen = self._start = loading.open_backbone(self.choice)
        if self.how and not self.choice.backbone:
            small = replace(loading.SMALL, size=self.choice.size or loading.SMALL.size)
            self._start = loading.open_backbone(replace(small, range=self.choice.range))

    def read(self, path: Path, backbone: Backbone, layout: Layout = Layout()) -> Recording:
        with self.progress.counting(f"Reading {path}") as report:
            read = read_pictures(path, backbone, self._sampling(path), layout, report=report)
        notes = (f"          {note}" for note in read.notes)
        self.progress.say(f"Read      {path}: {len(read.labels):,} pictures", *notes)
        return read

    def better_model(
        self,
        frozen: SourceModel,
        recordings: Sequence[Recording],
        source: Source,
        layout: Layout,
        unlabelled: Sequence[Path],
    ) -> SourceModel:
        """Return `frozen`, or a model on a better backbone, with a note of its source pictures."""
        where = layout.labels  # a depth, or a file that a refit must find from any folder
        record = SourcePictures(
            folders=tuple(as_text(each.path.absolute()) for each in recordings),
            start=str(self._start.extractor),
            labels=where if where is None or where.isdecimal() else as_text(Path.cwd() / where),
            classes=layout.classes,
            rate=self.rate,
            regions=as_text(self.regions.absolute()) if self.regions else None,
        )
        found, labels = self._rows(recordings), zip(source.rows, source.labels, strict=True)
        rows = [found[number]._replace(label=label) for number, label in labels]
        others = self._rows([self.read(x, self._start, Layout(labels="0")) for x in unlabelled])
        winner, like = self._test(rows, source.features, frozen)
        if others and winner != "trained":
            self.progress.say("          the unlabelled pictures are not used")
        if winner == "frozen" or not self.how:
            return replace(frozen, pictures=record)
        pictures, steps = read_sample(rows, self._start), training.STEPS * (winner == "trained")
        fleet = read_sample(others, self._start) if others and steps else None
        with self.progress.counting("Training") as report:
            how = self.how._replace(report=report)
            trained = training.train_model(self._start, pictures, fleet, how, like, steps)
        return replace(trained, pictures=record)

    def _test(
        self, rows: list[Row], vectors: Matrix, frozen: SourceModel
    ) -> tuple[str, SourceModel]:
        """Return which candidate wins the test, and its model as it was scored there."""
        say = self.progress.say
        if not self.how:
            return "frozen", frozen
        if len(rows) < 2 * FOLDS * len(frozen.classes):
            say(f"Backbone  kept it frozen; training needs on average {2 * FOLDS} pictures a class")
            return "frozen", frozen
        with self.progress.counting("Training for the test") as report:
            how = self.how._replace(report=report)
            models, winner, held_out = compare(self._start, self.frozen, rows, vectors, how)
        scores = ", ".join(f"{name} {each.accuracy:.1%}" for name, each in models.items())
        name = (self.frozen if winner == "frozen" else self._start).extractor.name
        why = "" if winner == "trained" else ", since training was not clearly better"
        say(f"Test      {scores}, on {held_out}")
        say(f"Backbone  chose the {winner} {self.choice.backbone or name}{why}")
        return winner, models[winner]

    def _rows(self, recordings: Sequence[Recording]) -> list[Row]:
        return [row for x in recordings for row in rows_of(x, x.labels, self._sampling(x.path))]

    def _sampling(self, path: Path) -> Sampling:
        return sampling_for(path, self.rate, self.regions)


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
    """Alter a picture as another camera might. A seed gives the same fault at any size.

    These faults differ from those of training, which would favour the trained backbone.
    """
    rng, picture = np.random.default_rng(seed), Image.fromarray(pixels)
    picture = picture.rotate(rng.uniform(-12, 12), Image.Resampling.BILINEAR, fillcolor="grey")
    for enhancer in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        picture = enhancer(picture).enhance(rng.uniform(0.5, 1.3))
    picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.012) * picture.width))
    picture.save(compressed := BytesIO(), "JPEG", quality=int(rng.integers(30, 90)))
    return np.asarray(Image.open(compressed))
