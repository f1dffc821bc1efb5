"""The first source model from pictures: trains a backbone, and keeps it if a test says so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamda.arrays import Matrix
from streamda.files.reader import Layout
from streamda.files.recording import Recording, Source, join
from streamda.jobs import Progress
from streamda.model.source import SourceModel
from streamda.model.source_file import SourcePictures
from streamda.pictures import training
from streamda.pictures.backbone import loading
from streamda.pictures.backbone.loading import Choice
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.comparison import FOLDS, compare
from streamda.pictures.embedding import Sampling
from streamda.pictures.recordings import read_pictures, sampling_for, with_range
from streamda.pictures.samples import Row, read_sample, rows_of
from streamda.pictures.training import Training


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
        self.progress.say(f"Read      {path}: {len(read.labels):,} pictures", *read.notes)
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
        record = SourcePictures(
            folders=tuple(str(each.path.absolute()) for each in recordings),
            start=str(self._start.extractor),
            labels=x if (x := layout.labels) is None or x.isdecimal() else str(Path(x).absolute()),
            classes=layout.classes,
            rate=self.rate,
            regions=str(self.regions.absolute()) if self.regions else None,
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
