"""The next source model, from what the streams of running daemons have seen and been told."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamda.adaptation.examples import Examples
from streamda.adaptation.settings import Setting
from streamda.client.client import Client
from streamda.files.table import listing
from streamda.fleet.sources import one_source, plans_of, streams_of, whole_fleet
from streamda.jobs import Progress
from streamda.model.source import SourceModel
from streamda.records.classes import Changes, ClassChange, ClassList
from streamda.refitting.fleet import Refit, judged_refit, pickled_refit
from streamda.refitting.pool import FEWEST_OF_CLASS, quota
from streamda.wire.messages import Refusal

if TYPE_CHECKING:
    from streamda.pictures.samples import Pictures


class BackboneTraining(NamedTuple):
    """What a refit needs to train the backbone too."""

    crops: Path  # the folder in which the cameras' refs lead to pictures
    folders: Sequence[Path] = ()  # the source pictures, if they have moved
    backbone: str | None = None  # the file of the network that `fit` began with
    setting: Setting = "closed"
    seed: int = 0


class FleetRefit:
    """One source on daemons that all answer. Nothing here changes what they serve."""

    def __init__(self, client: Client, source: str | None = None) -> None:
        with suppress(TimeoutError):  # A daemon that lags behind still has rows enough.
            client.sync()
        self._client, report = client, whole_fleet(client)
        self.source = one_source(report, [source] if source else [])
        self._plans = plans_of(report, self.source)
        self._holders = {name: x["endpoint"] for name, x in streams_of(report, self.source).items()}

    def labels_since(self, time: float) -> int:
        rows = (row for name in self._holders for row in self._client.kept(name))
        return sum(row.label is not None and (row.time or 0) > time for row in rows)

    def run(
        self, progress: Progress, training: BackboneTraining | None = None, dask: str | None = None
    ) -> Refit:
        """Fit and judge the next model, here or on the cluster of the `dask` scheduler."""
        (old, changes), cameras = self._served_model(), {}
        with progress.counting("Sampling", len(self._holders)) as advance:
            for name in self._holders:
                cameras[name] = self._examples(name)
                advance(1)
        classes = ClassList(old.classes.tolist(), changes)
        if training:
            refit = _trained(self._client, old, classes, cameras, training, dask, progress)
        else:
            with progress.counting("Fitting"):
                job = old, cameras, changes
                refit = on_cluster(dask, *job) if dask else judged_refit(*job)
        return refit._replace(notes=tuple(_notes(refit, classes)))

    def _served_model(self) -> tuple[SourceModel, Changes]:
        if len({plan["fingerprint"] for plan in self._plans.values()}) > 1:
            raise ValueError("the daemons serve different source models; finish the rollout first")
        self._client.classes(self.source)  # which gives every daemon the changes of the others
        header, content = self._client.ask(min(self._plans), "source", source=self.source)
        with NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            model = SourceModel.load(file.name)
        return model, tuple(ClassChange(*each) for each in header["changes"])

    def _examples(self, stream: str) -> Examples:
        n = quota(len(self._holders))
        header, payload = self._client.ask(self._holders[stream], "examples", stream, n=n)
        rows = np.frombuffer(payload, "<f4").reshape(header["shape"])
        return Examples(rows, *(header[name] for name in Examples._fields[1:]))


def on_cluster(address: str, *job: object) -> Refit:
    """`judged_refit` with the arguments `job`, on the cluster of this Dask scheduler."""
    from streamda.daemon import cluster_job

    result: Refit = pickle.loads(cluster_job.on_cluster(address, pickled_refit, job))
    return result


def _trained(
    client: Client,
    old: SourceModel,
    classes: ClassList,
    cameras: dict[str, Examples],
    how: BackboneTraining,
    dask: str | None,
    progress: Progress,
) -> Refit:
    """A camera that the old backbone serves badly has most to teach, so its health is no test."""
    from streamda.fleet.rollout import without_picture
    from streamda.pictures import samples, training
    from streamda.pictures.refit import FleetPictures, trained_refit
    from streamda.pictures.refs import PictureFolder
    from streamda.refitting.screening import ARBITRARY, is_arbitrary

    def train(fleet: "Pictures", title: str) -> SourceModel:
        with progress.counting(title) as report:
            settings = training.Training(how.seed, dask, how.setting, report)
            return training.train_model(start, source, fleet, settings, like=old)

    if not dask:
        training.check_torch("by leaving out --pictures")
    training.lower_priority()
    start, crops = training.starting_backbone(old, how.backbone), PictureFolder(how.crops)
    source = samples.source_pictures(old, classes, start, how.folders)
    fleet = FleetPictures(old, classes, start, crops, len(cameras))
    left_out = {name: ARBITRARY for name, x in cameras.items() if is_arbitrary(old, x, classes)}
    with progress.counting("Reading pictures", len(cameras)) as advance:
        for name, examples in cameras.items():
            if name not in left_out:
                with suppress(Refusal):  # It has failed, or was forgotten meanwhile.
                    refs = [] if examples.trouble else client.refs(name)
                    fleet.add(name, client.kept(name), refs)
            advance(1)
    progress.say(*(f"Skipped {file}: {why}" for file, why in crops.damaged.items()))
    progress.say(*without_picture(fleet.missing))
    if fleet.classless:
        progress.say(
            f"Left out {fleet.classless:,} label(s) that are `unknown` or of a removed class."
        )
    pictures = fleet.learnable()
    if not (seen := {each.camera for each in pictures}):
        raise ValueError(f"no camera's ref leads to a picture in {how.crops}; name `watch`'s crops")
    for name in sorted(cameras.keys() - seen - left_out.keys()):
        left_out[name] = cameras[name].trouble or f"its refs lead to no picture in {how.crops}"
    where = f"are sent to the cluster at {dask}" if dask else "stay on this machine"
    progress.say(
        f"Training on {len(source.labels):,} source pictures and {len(pictures):,} of the "
        f"cameras', which {where}. The model will hold no picture, but is shaped by them all."
    )
    labels = sum(each.label is not None for each in pictures)
    return Refit(*trained_refit(old, classes, pictures, train), len(seen), labels, left_out)


def _notes(refit: Refit, classes: ClassList) -> Iterator[str]:
    """What the refit has learned from, and what it has left out."""
    yield f"Learned from {refit.cameras:,} camera(s) and {refit.labels:,} of their labels."
    by_reason = defaultdict(list)
    for name, reason in refit.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield f"Left out {listing(names)}: {reason}."
    learned = list(map(classes.present, refit.model.classes.tolist()))
    if added := [name for name in learned if name not in classes.answers]:
        yield f"Classes added: {listing(added)}."
    if waiting := [name for name in classes.names if name not in learned]:
        yield f"Not learned, with under {FEWEST_OF_CLASS} usable labels: {listing(waiting)}."
