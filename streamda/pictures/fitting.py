"""The first source model from pictures: trains a backbone, and keeps it if a test says so."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
from streamda.pictures.recordings import read_pictures, sampling_for, with_range
from streamda.pictures.samples import Row, read_sample, rows_of
from streamda.pictures.training import Training


def fit_folders(
    folders: Sequence[Path],
    unlabelled: Sequence[Path] = (),
    choice: Choice = Choice(),
    training: Training = Training(),
    progress: Progress = Progress(),
    train: bool = True,
) -> SourceModel:
    """What `streamda fit` makes of a folder for each camera, each with a folder for each class."""
    fit = BackboneFit(with_range(choice, folders), training if train else None, progress)
    recordings = [fit.read(folder, fit.frozen) for folder in folders]
    source = join(recordings, unlabelled=(), match_case=True)
    extractor = str(fit.frozen.extractor)
    frozen = SourceModel.fit(
        source.features, source.labels, groups=source.groups, extractor=extractor, one_each=True
    )
    return fit.better_model(frozen, recordings, source, Layout(), unlabelled)


class BackboneFit:
    """Opens the frozen backbone and the one to train. If `how` is None, nothing is trained."""

    def __init__(
        self,
        choice: Choice,
        how: Training | None,
        progress: Progress,
        rate: float | None = None,
        regions: Path | None = None,
    ) -> None:
        if how and not how.dask:
            training.check_torch()
        self._training, self._progress, self._rate, self._regions = how, progress, rate, regions
        self._given = choice.backbone
        self.frozen = self._start = loading.open_backbone(choice)
        if how and not choice.backbone:
            small = replace(loading.SMALL, size=choice.size or loading.SMALL.size)
            self._start = loading.open_backbone(replace(small, range=choice.range))

    def read(self, path: Path, backbone: Backbone, layout: Layout = Layout()) -> Recording:
        sampling = sampling_for(path, self._rate, self._regions)
        with self._progress.counting(f"Reading {path}") as report:
            read = read_pictures(path, backbone, sampling, layout, report=report)
        kind = "pictures" if read.labelled else "unlabelled pictures"
        self._say("Read", f"{path}: {len(read.labels):,} {kind}", *read.notes)
        return read

    def better_model(
        self,
        frozen: SourceModel,
        recordings: Sequence[Recording],
        source: Source,
        layout: Layout,
        unlabelled: Sequence[Path],
    ) -> SourceModel:
        """`frozen`, or a model with a trained backbone. Either notes its pictures for a refit."""
        record = SourcePictures(
            folders=tuple(str(each.path.absolute()) for each in recordings),
            start=str(self._start.extractor),
            labels=x if (x := layout.labels) is None or x.isdecimal() else str(Path(x).absolute()),
            classes=layout.classes,
            rate=self._rate,
            regions=str(self._regions.absolute()) if self._regions else None,
        )
        trained = None
        if self._training and len(source.labels) < 2 * FOLDS * len(frozen.classes):
            why = f"training needs {2 * FOLDS} pictures a class on average"
            self._say("Backbone", f"kept it frozen, since {why}")
        elif self._training:
            trained = self._tested(self._training, recordings, source, unlabelled)
        if unlabelled and not trained:
            self._say("", "the unlabelled pictures are not used")
        return replace(trained or frozen, pictures=record)

    def _tested(
        self,
        how: Training,
        recordings: Sequence[Recording],
        source: Source,
        unlabelled: Sequence[Path],
    ) -> SourceModel | None:
        """The model on the backbone that wins the test, or None if the frozen one does."""
        start, progress = self._start, self._progress
        found, labels = self._rows(recordings), zip(source.rows, source.labels, strict=True)
        rows = [found[number]._replace(label=label) for number, label in labels]
        others = self._rows([self.read(path, start, Layout(labels="0")) for path in unlabelled])

        with progress.counting("Training for the test") as report:
            test = compare(start, self.frozen, rows, source.features, how._replace(report=report))
        scores = ", ".join(f"{name} {each.accuracy:.1%}" for name, each in test.models.items())
        self._say("Test", f"{scores}, on {test.held_out}")
        steps = training.STEPS if test.choice == "trained" else 0
        name = self._given or (self.frozen if test.choice == "frozen" else start).extractor.name
        why = "" if steps else ", since training was not clearly better"
        self._say("Backbone", f"chose the {test.choice} {name}{why}")
        if test.choice == "frozen":
            return None
        if others and not steps:
            self._say("", "the unlabelled pictures are not used")
        fleet = read_sample(others, start) if others and steps else None
        with progress.counting("Training") as report:
            how, like = how._replace(report=report), test.models[test.choice]
            return training.train_model(start, read_sample(rows, start), fleet, how, like, steps)

    def _rows(self, recordings: Sequence[Recording]) -> list[Row]:
        rows = []
        for each in recordings:
            rows += rows_of(each, each.labels, sampling_for(each.path, self._rate, self._regions))
        return rows

    def _say(self, heading: str, line: str, *more: str) -> None:
        self._progress.say(f"{heading:<9} {line}", *(f"{'':<9} {each}" for each in more))
