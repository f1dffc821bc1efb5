"""A real state folder of each format, which every later release must open.

Before a new format is released, keep one of it too (this needs torch):

    python -m tests.daemon.earlier_states
"""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.daemons import running_daemon, wait_for
from harness.synthetic import World
from streamda import Client, SourceModel
from streamda.daemon.storage.frames import FORMAT

KEPT = Path(__file__).parent / "earlier"
FACTS = ("serving", "version", "frozen", "rows", "rows_learned", "labelled_rows", "in_shadow")
COUNTS = ("labels", "to_review", "rows_answered", "refreshes", "accuracy", "fingerprint")


@contextmanager
def serving_a_copy(kept, state):
    shutil.copytree(kept / "state", state)
    with (
        running_daemon(kept / "source.sda", state=state) as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        yield client


def facts(client):
    """What each stream is, before anything has been done to it."""
    streams = client.status()["streams"]
    return {name: {fact: record[fact] for fact in FACTS} for name, record in streams.items()}


def labels(client):
    """Each stream's labels by their refs, as far as they suit its source model."""
    held = {name: client.labelled(name) for name in client.status()["streams"]}
    return {name: dict(zip(x.refs, x.labels, strict=True)) for name, x in held.items()}


def _tell(client, world, rng):
    """Streams with offers, a reset, a withdrawal after a rollout, and another extractor."""
    for name in "door", "lobby", "shed":
        rows, truth = world.draw(100, rng)
        client.predict(name, rows)
        client.label(name, {x.ref: int(truth[int(x.ref)]) for x in client.review(name, 12)[:8]})
    client.control("lobby", "reset")
    rows, truth = world.draw(200, rng)
    for name, columns in ("door", 16), ("shed", 8):
        model = SourceModel.fit(rows[:, :columns], truth).to_bytes()
        client.ask(client.endpoints[0], "rollout", payload=model, streams=[name])
    wait_for(lambda: not any(x["pending"] for x in client.status()["daemon"]["sources"].values()))
    client.label("door", {client.labelled("door").refs[0]: None})
    client.control("door", "freeze")


def _learn(folder, world, rng):
    """One stream is told labels and rolled back; the other is tuned twice."""
    offset = 2 * (world.means[0] - world.means[1])

    def feed(stream, labelled=False):
        rows, labels = world.draw(601, rng)
        client.predict(stream, rows + offset, labels if labelled else None)
        client.sync()

    with (
        running_daemon(folder / "source.sda", "--tune-every", 1e6, state=folder / "state") as run,
        Client(run.endpoint, 60) as client,
    ):
        _tell(client, world, rng)
        feed("gate", labelled=True)
        client.control("gate", "rollback")
        for _ in range(2):
            feed("yard")
            client.control("yard", "tune")
            wait_for(lambda: client.status()["streams"]["yard"]["tuning"].startswith("a cand"), 300)
    for path in [folder / "state" / "lock", *folder.rglob("*.previous")]:
        path.unlink()
    return (world.draw(8, rng)[0] + offset).round(3).tolist()


def main():
    folder = KEPT / f"format-{FORMAT}"
    folder.mkdir(parents=True)  # A state that was kept is never made again.
    world, rng = World(width=16, classes=3), np.random.default_rng(0)
    SourceModel.fit(*world.draw(200, rng)).save(folder / "source.sda")
    rows = _learn(folder, world, rng)
    with tempfile.TemporaryDirectory() as scratch, serving_a_copy(folder, Path(scratch, "s")) as c:
        expected = {"rows": rows, "facts": facts(c), "labels": labels(c), "confidence": {}}
        streams = c.status()["streams"].items()
        expected["counts"] = {name: {key: x[key] for key in COUNTS} for name, x in streams}
        for stream in expected["facts"].keys() - {"shed"}:
            c.control(stream, "freeze")
            expected["confidence"][stream] = c.predict(stream, rows).confidence
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
