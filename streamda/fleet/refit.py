"""Fits the next source model to what the streams of running daemons have seen and been told."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from streamda.adaptation.examples import Examples
from streamda.client.client import Client
from streamda.daemon.cluster_job import on_cluster
from streamda.files.table import listing
from streamda.fleet.sources import one_source, plans_of, streams_of
from streamda.jobs import Progress
from streamda.model.source import SourceModel
from streamda.records.classes import ClassChange, ClassList
from streamda.refitting.fleet import Refit, judged_refit
from streamda.refitting.pool import FEWEST_OF_CLASS, quota


class FleetSample:
    """The model and the classes that the daemons serve for a source, and each camera's examples."""

    def __init__(self, client: Client, source: str | None, progress: Progress) -> None:
        with suppress(TimeoutError):  # A daemon that lags behind still has rows enough.
            client.sync()
        self.client, self.progress, report = client, progress, client.complete_status()
        source = one_source(report, [source] if source else [])
        plans, streams = plans_of(report, source), streams_of(report, source)
        if len({plan["fingerprint"] for plan in plans.values()}) > 1:
            raise ValueError("the daemons serve different source models; finish the rollout first")
        client.classes(source)  # which gives every daemon the changes of the others
        header, content = client.ask(min(plans), "source", source=source)
        with NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            self.model = SourceModel.load(file.name)
        changes = tuple(ClassChange(*each) for each in header["changes"])
        self.classes = ClassList(self.model.classes.tolist(), changes)
        self.cameras: dict[str, Examples] = {}
        n = quota(len(streams))
        with progress.counting("Sampling", len(streams)) as advance:
            for name, stream in streams.items():
                header, payload = client.ask(stream["endpoint"], "examples", name, n=n)
                rows = np.frombuffer(payload, "<f4").reshape(header["shape"])
                self.cameras[name] = Examples(rows, *(header[x] for x in Examples._fields[1:]))
                advance(1)

    def labels_since(self, time: float) -> int:
        rows = (row for name in self.cameras for row in self.client.kept(name))
        return sum(row.label is not None and (row.time or 0) > time for row in rows)

    def refit(self, dask: str | None = None) -> Refit:
        """Fit and judge the next classifier, here or on the cluster of the `dask` scheduler."""
        job = partial(judged_refit, self.model, self.cameras, self.classes.changes)
        with self.progress.counting("Fitting"):
            return on_cluster(dask, job) if dask else job()

    def save(self, refit: Refit, file: Path) -> None:
        """Write the next model, and say what it has learned from and what it has left out."""
        refit.model.save(file)
        say, classes = self.progress.say, self.classes
        say(f"Learned from {refit.cameras:,} camera(s) and {refit.labels:,} of their labels.")
        for reason in dict.fromkeys(refit.left_out.values()):
            names = [name for name in refit.left_out if refit.left_out[name] == reason]
            say(f"Left out {listing(names)}: {reason}.")
        learned = list(map(classes.present, refit.model.classes.tolist()))
        if added := [name for name in learned if name not in classes.answers]:
            say(f"Classes added: {listing(added)}.")
        if waiting := [name for name in classes.names if name not in learned]:
            say(f"Not learned, with under {FEWEST_OF_CLASS} usable labels: {listing(waiting)}.")
