"""`streamda refit`: the next source model, from what the daemons' streams have seen."""

import pickle
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from streamda.cli.options import connecting, embedding, output_option
from streamda.cli.rollout import Pictures, rollout
from streamda.cli.views.output import counting, errors, say
from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.files.outputs import check_outputs
from streamda.wire.messages import Refusal

if TYPE_CHECKING:
    from streamda.adaptation.examples import Examples
    from streamda.model.source import SourceModel
    from streamda.pictures.training import Training
    from streamda.refitting.fleet import Refit


def refit(
    client: connecting.Connected,
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER...]", help="The source pictures, if they have moved."),
    ] = None,
    pictures: Pictures = None,
    backbone: embedding.Backbone = None,
    roll_out: Annotated[
        bool, typer.Option("--roll-out", help="Roll the model out if labels prove it better.")
    ] = False,
    new_labels: Annotated[
        int, typer.Option(metavar="N", help="Stop unless N labels are newer than MODEL's file.")
    ] = 0,
    source: connecting.Source = None,
    setting: embedding.TrainingSetting = "closed",
    seed: Annotated[int, typer.Option(min=0, help="Of the backbone's training.")] = 0,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask scheduler's cluster.")
    ] = None,
) -> None:
    """Fit the next source model to all cameras. With --pictures, train its backbone too."""
    from streamda.cli.views.refit import describe
    from streamda.refitting.fleet import judged_refit
    from streamda.refitting.pool import quota

    check_outputs({"source model": output})
    if (folders or backbone) and not pictures:
        raise ValueError("training a backbone also needs the cameras' crops; add --pictures DIR")
    with suppress(TimeoutError):  # a daemon that lags behind still has rows enough
        client.sync()
    report = connecting.whole_fleet(client)
    source = _source(report, source)
    streams = {name: each for name, each in report["streams"].items() if each["source"] == source}
    if new_labels and (given := _labels_since(client, streams, output)) < new_labels:
        say(f"Nothing to do: {given:,} label(s) are new since {output} was last written.")
        if _waits(output, report):
            say(f"{output} is better than a model still served. `streamda rollout` replaces that.")
        return
    model, cameras = _served_model(client, report, source), {}
    with counting("Sampling", len(streams)) as advance:
        for name, record in streams.items():
            cameras[name] = _examples(client, record["endpoint"], name, quota(len(streams)))
            advance(1)
    if pictures:
        from streamda.pictures.training import Training

        how = Training(seed, dask, setting)
        result = _trained(client, model, cameras, folders, pictures, backbone, how)
    else:
        if model.pictures:
            say("The backbone stays as it is. To train it, which gains far more, add --pictures.")
        with errors.status("Fitting"):
            result = on_cluster(dask, model, cameras) if dask else judged_refit(model, cameras)
    result.model.save(output)
    say(*describe(result))
    say(f"Wrote {output}. It holds cameras' rows, so only you can read it.")
    if roll_out and result.judgement.verdict == "better":
        rollout(client, output, source=source, pictures=pictures)
    else:
        say("No daemon was changed.")


def _labels_since(client: Client, streams: Iterable[str], file: Path) -> int:
    written = file.stat().st_mtime if file.exists() else -1
    rows = (row for name in streams for row in client.kept(name))
    return sum(row.label is not None and (row.time or 0) > written for row in rows)


def _waits(file: Path, report: Record) -> bool:
    from streamda.model.source import SourceModel

    plans = (plan for daemon in report["daemons"].values() for plan in daemon["sources"].values())
    found = SourceModel.load(file).refit_verdict if file.exists() and file.stat().st_size else None
    better_than = found.against if found and found.verdict == "better" else None
    return better_than in (plan["fingerprint"] for plan in plans)


def _trained(
    client: Client,
    model: "SourceModel",
    cameras: dict[str, "Examples"],
    folders: list[Path] | None,
    pictures: Path,
    backbone: str | None,
    how: "Training",
) -> "Refit":
    """A camera that the old backbone serves badly has most to teach, so its health is no test."""
    from streamda.cli.views.refit import without_picture
    from streamda.pictures import samples, training
    from streamda.pictures.refit import FleetPictures, trained_refit
    from streamda.pictures.refs import PictureFolder
    from streamda.refitting.fleet import Refit
    from streamda.refitting.screening import ARBITRARY, is_arbitrary

    def train(fleet: samples.Pictures, title: str) -> "SourceModel":
        with counting(title) as report:
            settings = how._replace(report=report)
            return training.train_model(start, source, fleet, settings, like=model)

    if not how.dask:
        training.check_torch("by leaving out --pictures")
    training.lower_priority()
    start = training.starting_backbone(model, backbone)
    source = samples.source_pictures(model, start, folders or ())
    fleet = FleetPictures(model, start, crops := PictureFolder(pictures), len(cameras))
    left_out = {name: ARBITRARY for name, each in cameras.items() if is_arbitrary(model, each)}
    with counting("Reading pictures", len(cameras)) as advance:
        for name, examples in cameras.items():
            if name not in left_out:
                with suppress(Refusal):  # It has failed, or was forgotten meanwhile.
                    refs = [] if examples.trouble else client.refs(name)
                    fleet.add(name, client.kept(name), refs)
            advance(1)
    say(*(f"Skipped {file}: {why}" for file, why in crops.damaged.items()))
    say(*without_picture(fleet.missing))
    if fleet.classless:
        say(f"Left out {fleet.classless:,} label(s) that are `unknown` or of a removed class.")
    if not (seen := {each.camera for each in fleet.examples}):
        raise ValueError(f"no camera's ref leads to a picture in {pictures}; name `watch`'s crops")
    for name in sorted(cameras.keys() - seen - left_out.keys()):
        left_out[name] = cameras[name].trouble or f"its refs lead to no picture in {pictures}"
    where = f"are sent to the cluster at {how.dask}" if how.dask else "stay on this machine"
    say(
        f"Training on {len(source.labels):,} source pictures and {len(fleet.examples):,} of the "
        f"cameras', which {where}. The model will hold no picture, but is shaped by them all."
    )
    labels = sum(each.label is not None for each in fleet.examples)
    return Refit(*trained_refit(model, fleet.examples, train), len(seen), labels, left_out)


def _source(report: Record, named: str | None) -> str:
    served = {name for daemon in report["daemons"].values() for name in daemon["sources"]}
    names = served if named is None else served & {named}
    if len(names) != 1:
        raise ValueError(f"name one source with --source: {', '.join(sorted(served))}")
    return str(*names)


def _served_model(client: Client, report: Record, source: str) -> "SourceModel":
    from streamda.model.source import SourceModel

    daemons = report["daemons"].items()
    plans = {at: each["sources"][source] for at, each in daemons if source in each["sources"]}
    if len({plan["fingerprint"] for plan in plans.values()}) > 1:
        raise ValueError("the daemons serve different source models; finish the rollout first")
    with TemporaryDirectory() as folder:
        file = Path(folder) / "served.sda"
        file.write_bytes(client.ask(min(plans), "source", source=source)[1])
        return SourceModel.load(file)


def _examples(client: Client, endpoint: str, stream: str, n: int) -> "Examples":
    from streamda.adaptation.examples import Examples

    try:
        header, payload = client.ask(endpoint, "examples", stream, n=n)
    except Refusal as refusal:
        if refusal.code != "unknown_stream":
            raise
        return Examples.refused("it was forgotten meanwhile")
    rows = np.frombuffer(payload, "<f4").reshape(header["shape"])
    return Examples(rows, *(header[name] for name in Examples._fields[1:]))


def on_cluster(address: str, model: "SourceModel", cameras: dict[str, "Examples"]) -> "Refit":
    from streamda.daemon import cluster_job
    from streamda.refitting.fleet import pickled_refit

    result: Refit = pickle.loads(cluster_job.on_cluster(address, pickled_refit, (model, cameras)))
    return result
