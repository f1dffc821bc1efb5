"""SIGTERM to a large fleet under load: every stream must be saved, and answer as it did.

A stop learns the queued rows, which may give a stream a new model. So each stream is compared with
an adapter in this process, which is given the same rows and is never stopped.
"""

import time

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, none_of, some_of
from harness.daemons import running_daemon
from harness.synthetic import Camera
from streamda import Adapter, Client, SourceModel


def run(rig: Rig, streams: int, batches: int) -> list[Check]:
    """Each camera sends this many batches: all but the last to warm up, and that one as load."""
    cameras, state = rig.cameras(streams), rig.folder / "state"
    flags = ["--max-streams", streams, "--checkpoint-every", 1e6]  # so that the stop saves them all
    with (
        running_daemon(rig.model_path, *flags, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        for camera in cameras:
            for number in range(batches - 1):
                client.send(camera.name, camera.batch(number))
            client.sync()
        for camera in cameras:
            client.predict(camera.name, camera.batch(batches - 1))
        started = time.monotonic()
        status = daemon.stop()
        seconds, (stopping,) = time.monotonic() - started, daemon.events("stopping")

    model, saved = SourceModel.load(rig.model_path), len(list(state.rglob("*.state")))
    started = time.monotonic()
    with (
        running_daemon(rig.model_path, *flags, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        restart = time.monotonic() - started
        restored = client.status()["streams"].values()
        alike = [_answers_as_its_twin(client, camera, model, batches) for camera in cameras]
        daemon.process.kill()  # a clean stop would write every stream again

    checks = [
        Check("rows queued at the signal", f"{stopping['queued_rows']:,}", True),
        Check("seconds to stop, and to start again", f"{seconds:.0f}, {restart:.0f}", True),
        none_of("exit status", status),
        Check("streams saved", f"{saved:,} of {streams:,}", saved == streams),
        all_of("streams with every row", [r["rows"] == batches * Camera.ROWS for r in restored]),
        all_of("streams that answer, to the last bit, as one that was never stopped", alike),
    ]
    if batches > 1:
        checks.append(some_of("adapted streams", sum(r["serving"] != "source" for r in restored)))
    return checks


def _answers_as_its_twin(client: Client, camera: Camera, model: SourceModel, batches: int) -> bool:
    twin = Adapter(model)
    for number in range(batches):
        twin.partial_fit(camera.batch(number))
    reply = client.predict(camera.name, rows := camera.batch(batches))
    return (
        reply.model == twin.status().version
        and reply.labels == twin.predict(rows).tolist()
        and reply.confidence == twin.predict_proba(rows).max(1).tolist()
    )
