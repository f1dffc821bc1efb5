"""kill -9 at random moments under load, with checkpoints written back to back.

A checkpoint counts as whole if the restarted stream answers exactly as does an adapter in this
process, which is never killed and is given the rows that the stream says it has learned.
"""

import itertools
import random
import time
from pathlib import Path

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, kill, none_of, some_of
from harness.daemons import running_daemon, wait_for
from harness.synthetic import Camera
from streamda import Adapter, Client, SourceModel
from streamda.arrays import Matrix

LOAD_SECONDS = (0.05, 0.5)


class Twin:
    """What a camera's stream must be like."""

    def __init__(self, camera: Camera, model: SourceModel) -> None:
        self.camera, self.adapter, self.rows = camera, Adapter(model), 0

    def message(self, ahead: int = 0) -> Matrix:
        """The camera's next rows. A checkpoint may have been taken in the middle of a batch."""
        number, done = divmod(self.rows, Camera.ROWS)
        return self.camera.batch(number + ahead)[0 if ahead else done :]

    def catch_up(self, rows: int) -> None:
        while self.rows < rows:
            self.adapter.partial_fit(part := self.message()[: rows - self.rows])
            self.rows += len(part)

    def matches(self, client: Client, status: dict | None) -> bool:
        """False too if the stream is missing, or has lost rows that were saved before the kill."""
        if status is None or status["error"]:
            return False
        self.catch_up(status["rows"])
        rows, expected = self.message(), self.adapter.status()
        reply = client.predict(self.camera.name, rows)
        return (
            (status["rows"], status["rows_learned"]) == (expected.rows, expected.rows_learned)
            and reply.model == expected.version
            and reply.labels == self.adapter.predict(rows).tolist()
            and reply.confidence == self.adapter.predict_proba(rows).max(1).tolist()
        )


def run(rig: Rig, kills: int, streams: int) -> list[Check]:
    chance, state = random.Random(rig.seed), rig.folder / "state"
    model = SourceModel.load(rig.model_path)
    twins = [Twin(camera, model) for camera in rig.cameras(streams)]
    with (
        running_daemon(rig.model_path, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        for twin in twins:
            client.predict(twin.camera.name, twin.camera.batch(0))
            twin.catch_up(Camera.ROWS)

    whole, interrupted = [], 0
    for cycle in range(kills + 1):
        with (
            running_daemon(rig.model_path, "--checkpoint-every", 0.001, state=state) as daemon,
            Client(daemon.endpoint, PATIENCE) as client,
        ):
            restored = client.status()["streams"]
            matches = [twin.matches(client, restored.get(twin.camera.name)) for twin in twins]
            if cycle > 0:
                whole += matches
            if cycle < kills:
                _settle(daemon, client, twins)
                family = daemon.processes()
                _load(client, twins, chance.uniform(*LOAD_SECONDS))
                kill(family, chance)
                interrupted += _was_writing(state)

    kept = sum(twin.rows for twin in twins)
    return [
        Check("kills", f"{kills}, of which {interrupted} in mid-checkpoint"),
        all_of("streams that answered after a restart as one never killed does", whole),
        none_of("damaged checkpoints", len(list(state.rglob("*.damaged")))),
        some_of("rows that the streams had learned at the end", kept),
    ]


def _settle(daemon, client: Client, twins: list[Twin]) -> None:
    """Let the batch that `matches` sent be saved, so that a restart must not lack it."""
    client.sync()
    wait_for(lambda: daemon.metric("streamda_checkpoint_age_seconds") == 0)
    for twin in twins:
        twin.catch_up(twin.rows + len(twin.message()))


def _load(client: Client, twins: list[Twin], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for ahead in itertools.count():
        for twin in twins:
            client.predict(twin.camera.name, twin.message(ahead))
            if time.monotonic() > deadline:
                return


def _was_writing(state: Path) -> bool:
    return any(state.rglob("*.partial"))
