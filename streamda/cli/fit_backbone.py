"""The part of `streamda fit` that trains a backbone, and keeps it if a test says so."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streamda.cli.options import embedding
from streamda.cli.views.output import counting, headed
from streamda.files.reader import Layout
from streamda.files.recording import Recording, Source
from streamda.model.source import SourceModel
from streamda.model.source_file import SourcePictures
from streamda.pictures import training
from streamda.pictures.backbone import loading
from streamda.pictures.comparison import FOLDS, compare
from streamda.pictures.recordings import sampling_for
from streamda.pictures.samples import Row, read_sample, rows_of


class BackboneFit:
    def __init__(self, options: embedding.Embedding, how: training.Training) -> None:
        if not how.dask:
            training.check_torch()
        training.lower_priority()
        embedding.show_downloads()
        self._options, self._training = options, how
        choice = loading.Choice(options.backbone, options.size, options.pixels, options.whole)
        small = replace(loading.SMALL, size=options.size or loading.SMALL.size)
        self.frozen = loading.open_backbone(choice)
        self._start = self.frozen if options.backbone else loading.open_backbone(small)

    def better_model(
        self,
        frozen: SourceModel,
        recordings: Sequence[Recording],
        source: Source,
        layout: Layout,
        unlabelled: Sequence[Path],
    ) -> SourceModel:
        """`frozen`, or a model with a trained backbone. Either notes its pictures for a refit."""
        start, options = self._start, self._options
        record = SourcePictures(
            folders=tuple(str(each.path.absolute()) for each in recordings),
            start=str(start.extractor),
            labels=x if (x := layout.labels) is None or x.isdecimal() else str(Path(x).absolute()),
            classes=layout.classes,
            rate=options.rate,
            regions=str(options.regions.absolute()) if options.regions else None,
        )
        unused = ["the unlabelled pictures are not used"] if unlabelled else []
        if len(source.labels) < 2 * FOLDS * len(frozen.classes):
            why = f"training needs {2 * FOLDS} pictures a class on average"
            headed("Backbone", f"kept it frozen, since {why}", *unused)
            return replace(frozen, pictures=record)
        found = [row for each in recordings for row in self._rows(each)]
        labels = zip(source.rows, source.labels, strict=True)
        rows = [found[number]._replace(label=label) for number, label in labels]
        others = []
        for each in embedding.read_inputs(unlabelled, Layout(labels="0"), options, backbone=start):
            headed("Read", f"{each.path}: {len(each.labels):,} unlabelled pictures", *each.notes)
            others += self._rows(each)

        with counting("Training for the test") as report:
            how = self._training._replace(report=report)
            test = compare(start, self.frozen, rows, source.features, how)
        scores = ", ".join(f"{name} {each.accuracy:.1%}" for name, each in test.models.items())
        headed("Test", f"{scores}, on {test.held_out}")
        steps = training.STEPS if test.choice == "trained" else 0
        name = (
            options.backbone or (self.frozen if test.choice == "frozen" else start).extractor.name
        )
        why = "" if steps else ", since training was not clearly better"
        headed("Backbone", f"chose the {test.choice} {name}{why}", *([] if steps else unused))
        if test.choice == "frozen":
            return replace(frozen, pictures=record)
        fleet = read_sample(others, start) if others and steps else None
        with counting("Training") as report:
            how, like = self._training._replace(report=report), test.models[test.choice]
            model = training.train_model(start, read_sample(rows, start), fleet, how, like, steps)
        return replace(model, pictures=record)

    def _rows(self, recording: Recording) -> list[Row]:
        sampling = sampling_for(recording.path, self._options.rate, self._options.regions)
        return rows_of(recording, [None] * len(recording.labels), sampling)
