"""`streamda refit`: the next source model, from what the daemons' streams have seen."""

import pickle
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import counting, errors, say
from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.daemon.settings import read_settings
from streamda.files.outputs import check_outputs
from streamda.wire.messages import Refusal

if TYPE_CHECKING:
    from streamda.adaptation.examples import Examples
    from streamda.model.source import SourceModel
    from streamda.refitting.fleet import Refit

CLUSTER_SECONDS = 1800


def refit(
    client: connecting.Connected,
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    source: connecting.Source = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask scheduler's cluster.")
    ] = None,
) -> None:
    """Fit the next source model to all cameras' rows and labels. No daemon is changed."""
    from streamda.cli.views.refit import describe
    from streamda.refitting.fleet import judged_refit
    from streamda.refitting.pool import quota

    check_outputs({"source model": output})
    with suppress(TimeoutError):  # a daemon that lags behind still has rows enough
        client.sync()
    report = connecting.whole_fleet(client)
    source = _source(report, source)
    model = _served_model(client, report, source)
    streams = {name: each for name, each in report["streams"].items() if each["source"] == source}
    cameras = {}
    with counting("Sampling", len(streams)) as advance:
        for name, record in streams.items():
            cameras[name] = _examples(client, record["endpoint"], name, quota(len(streams)))
            advance(1)
    with errors.status("Fitting"):
        result = on_cluster(dask, model, cameras) if dask else judged_refit(model, cameras)
    result.model.save(output)
    say(*describe(result), "No daemon was changed.")
    say(f"Wrote {output}. It holds cameras' rows, so only you can read it.")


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
    """The TLS files are named by the daemon's variables, such as STREAMDA_DASK_TLS_CA."""
    from streamda.dann.cluster import DaskTrainer
    from streamda.dann.trainer import TrainerError
    from streamda.refitting.fleet import pickled_refit

    settings = read_settings(None, {})
    tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
    job: Any = model, cameras
    with closing(DaskTrainer(address, CLUSTER_SECONDS, *tls, work=pickled_refit)) as cluster:
        try:
            result: Refit = pickle.loads(cluster.submit(job).result())
        except TrainerError as error:
            raise ValueError(str(error)) from None
    return result
