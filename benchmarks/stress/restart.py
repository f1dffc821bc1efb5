"""Clean restarts against an unbroken run: the same rows must get the same replies."""

import random
from itertools import pairwise

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, some_of
from harness.daemons import running_daemon
from streamda import Client

BATCHES = 120  # a camera; it moves half-way, so that restarts fall around a change of scene too


def run(rig: Rig, restarts: int, streams: int) -> list[Check]:
    stops = sorted(random.Random(rig.seed).sample(range(1, BATCHES), restarts))
    expected_replies, expected_status = _play(rig, streams, [], "unbroken")
    replies, status = _play(rig, streams, stops, "restarted")
    differing = {
        field
        for name, expected in expected_status.items()
        for field in expected
        if status[name][field] != expected[field]
    }
    return [
        some_of("clean restarts", len(stops)),
        some_of("replies from an adapted model", sum(reply.model > 0 for reply in replies)),
        all_of(
            "replies equal to an unbroken run's, to the last bit",
            [found == expected for found, expected in zip(replies, expected_replies, strict=True)],
        ),
        Check("fields of the final status that differ", ", ".join(differing) or "0", not differing),
    ]


def _play(rig: Rig, streams: int, stops: list[int], state: str) -> tuple[list, dict]:
    cameras, replies, status = rig.cameras(streams), [], {}
    for start, stop in pairwise([0, *stops, BATCHES]):
        with (
            running_daemon(rig.model_path, state=rig.folder / state) as daemon,
            Client(daemon.endpoint, PATIENCE) as client,
        ):
            for number in range(start, stop):
                for camera in cameras:
                    rows = camera.batch(number, moved=number >= BATCHES // 2)
                    replies.append(client.predict(camera.name, rows))
                client.sync()
            for camera in cameras:
                status |= client.status(camera.name)["streams"]
    for record in status.values():
        del record["last_seen_seconds"], record["drift_age_seconds"], record["endpoint"]
        del record["event_times"]  # The two runs happen at different times.
    return replies, status
