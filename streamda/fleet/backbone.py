"""Reads the crops of running daemons' cameras, and trains the next backbone on them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamda.fleet.refit import FleetSample
from streamda.model.source import SourceModel
from streamda.pictures import samples, training
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.refit import Example, trained_refit
from streamda.pictures.refs import PictureFolder
from streamda.refitting.fleet import Refit
from streamda.refitting.screening import ARBITRARY, is_arbitrary
from streamda.wire.messages import Refusal


def refit_backbone(
    fleet: FleetSample,
    crops: Path,
    folders: Sequence[Path] = (),
    backbone: str | None = None,
    how: training.Training = training.Training(),
) -> Refit:
    """`folders` and `backbone` name the source pictures and `fit`'s network, if they have moved.

    A camera that the old backbone serves badly has most to teach, so its health is no test here.
    """
    if not how.dask:
        training.check_torch("by leaving out --pictures")
    training.lower_priority()
    old, classes, progress = fleet.model, fleet.classes, fleet.progress
    start, folder = training.starting_backbone(old, backbone), PictureFolder(crops)
    is_frozen = old.extractor == str(start.extractor)  # Its file may be known only to `start`.
    served = start if is_frozen else backbone_for(old.extractor, carried=old.backbone)
    source = samples.source_pictures(old, classes, start, folders)
    most = max(samples.room_for(start) // max(len(fleet.cameras), 1), 1)
    examples, left_out = list[Example](), {}

    def read(camera: str) -> None:
        """Take the camera's newest labels, and an even spread of its other pictures."""
        kept, missing = fleet.client.kept(camera), []
        usable = sorted((x for x in kept if x.label in classes.meant), key=lambda x: x.time or 0)
        # File names give the order in which the pictures were taken.
        for row in sorted(usable[-most:], key=lambda x: x.ref.rpartition("/")[2]):
            if picture := folder.read_kept(camera, row):
                label = classes.for_model(classes.meant[row.label])
                answer = old.predict(served.embed([served.resize(picture)])).item()
                facts = row.time or 1.0, row.origin == "chosen", classes.for_model(answer) == label
                examples.append(Example(camera, start.resize(picture), label, *facts))
            else:
                missing.append(row.ref)
        if missing:
            progress.say(
                f"{camera}: {len(missing):,} label(s) have no readable picture, such as "
                f"{missing[0]}. They are kept, but a new backbone cannot use them."
            )
        labelled = {row.ref for row in kept if row.labelled}
        refs = [] if fleet.cameras[camera].trouble else fleet.client.refs(camera)
        for ref in refs[:: 1 + len(refs) // most]:
            if ref not in labelled and (picture := folder.read(camera, ref)):
                examples.append(Example(camera, start.resize(picture)))

    def train(pictures: samples.Pictures, title: str) -> SourceModel:
        with progress.counting(title) as report:
            return training.train_model(start, source, pictures, how._replace(report=report), old)

    with progress.counting("Reading pictures", len(fleet.cameras)) as advance:
        for name, sample in fleet.cameras.items():
            found = len(examples)
            if is_arbitrary(old, sample, classes):
                left_out[name] = ARBITRARY
            else:
                with suppress(Refusal):  # It has failed, or was forgotten meanwhile.
                    read(name)
                if len(examples) == found:
                    left_out[name] = sample.trouble or f"its refs lead to no picture in {crops}"
            advance(1)
    where = f"are sent to the cluster at {how.dask}" if how.dask else "stay on this machine"
    progress.say(
        *(f"Skipped {file}: {why}" for file, why in folder.damaged.items()),
        f"Training on {len(source.labels):,} source pictures and {len(examples):,} of the "
        f"cameras', which {where}. The model will hold no picture, but is shaped by them all.",
    )
    return trained_refit(old, classes, examples, train)._replace(left_out=left_out)
