"""SIGTERM to a large fleet under load: every stream must be saved, and answer as it did.

A stop learns the queued rows, which may give a stream a new model. So each stream is compared with
an adapter in this process, which is given the same rows and is never stopped. To save time, all
streams share their warm-up, and differ in the load that follows it.
"""

import time
from copy import deepcopy

import numpy as np

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, none_of, some_of
from harness.daemons import running_daemon
from harness.states import seed_state
from harness.synthetic import Camera
from streamda import Adapter, Client, SourceModel

LOAD = 2  # batches for each stream: with them, a warmed-up one fills a block


def run(rig: Rig, streams: int, batches: int) -> list[Check]:
    """The streams have learned this many batches before the daemon starts; with 0 they are new."""
    model, state, (camera,) = SourceModel.load(rig.model_path), rig.folder / "state", rig.cameras(1)
    names, warmed = [f"camera-{number}" for number in range(streams)], Adapter(model)
    if batches:
        warm_up = np.concatenate([camera.batch(number) for number in range(batches)])
        seed_state(state, model, warm_up, dict.fromkeys(names, len(warm_up)))
        warmed.partial_fit(warm_up)
    loads = {
        name: np.concatenate([camera.batch(batches + 1 + LOAD * n + step) for step in range(LOAD)])
        for n, name in enumerate(names)
    }
    flags = ["--max-streams", streams, "--checkpoint-every", 1e6]  # so that the stop saves them all
    flags += ["--queue-memory", 1024]  # room for the whole load, or overload would skip some of it
    with (
        running_daemon(rig.model_path, *flags, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        for name, rows in loads.items():
            client.predict(name, rows)
        started = time.monotonic()
        status = daemon.stop()
        seconds, (stopping,) = time.monotonic() - started, daemon.events("stopping")

    started = time.monotonic()
    with (
        running_daemon(rig.model_path, *flags, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        restart = time.monotonic() - started
        restored = client.status()["streams"].values()
        probe = camera.batch(batches)
        alike = [
            _answers_as(deepcopy(warmed, {id(model): model}).partial_fit(rows), client, name, probe)
            for name, rows in loads.items()
        ]
        daemon.process.kill()  # a clean stop would write every stream again

    saved = sum(record["rows"] == (batches + LOAD) * Camera.ROWS for record in restored)
    checks = [
        Check("rows queued at the signal", f"{stopping['queued_rows']:,}"),
        Check("seconds to stop, and to start again", f"{seconds:.0f}, {restart:.0f}"),
        none_of("exit status", status),
        none_of("rows skipped", sum(record["rows_skipped"] for record in restored)),
        Check("streams saved with every row", f"{saved:,} of {streams:,}", saved == streams),
        all_of("streams that answer, to the last bit, as one that was never stopped", alike),
    ]
    if batches:
        checks.append(some_of("adapted streams", sum(r["serving"] != "source" for r in restored)))
    return checks


def _answers_as(twin: Adapter, client: Client, name: str, rows: np.ndarray) -> bool:
    reply = client.predict(name, rows)
    return (
        reply.model == twin.status().version
        and reply.labels == twin.predict(rows).tolist()
        and reply.confidence == twin.predict_proba(rows).max(1).tolist()
    )
