"""What the sections share: made-up cameras, bare messages and the form of a result."""

import json
import random
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.tables import print_table
from harness.daemons import wait_for
from harness.synthetic import Camera, World

PATIENCE = 60.0  # seconds for any one reply
VICTIMS = (["server"], ["learner"], ["learner", "server"])


class Check(NamedTuple):
    what: str
    figure: str
    passed: bool | None = None  # None if the figure is only reported, and nothing is checked


def print_checks(title: str, checks: list[Check]) -> bool:
    """Print the checks as a table, and return whether any of them has failed."""
    words = {True: "ok", False: "FAILED", None: ""}
    rows = [(what, figure, words[passed]) for what, figure, passed in checks]
    print_table([title, "figure", "check"], rows)
    return any(word == "FAILED" for *_, word in rows)


def all_of(what: str, outcomes: list[bool]) -> Check:
    return Check(what, f"{sum(outcomes):,} of {len(outcomes):,}", bool(outcomes) and all(outcomes))


def none_of(what: str, count: float) -> Check:
    return Check(what, f"{count:,.0f}", count == 0)


def some_of(what: str, count: float) -> Check:
    """Shows that the run did what it set out to, so that its other checks mean something."""
    return Check(what, f"{count:,.0f}", count > 0)


@dataclass(frozen=True)
class Rig:
    world: World
    model_path: Path
    folder: Path
    seed: int = 0

    def cameras(self, count: int) -> list[Camera]:
        return [Camera(self.world, number, self.seed) for number in range(count)]


def message(stream: str, rows: np.ndarray, /, **fields: object) -> list[bytes]:
    """A good predict request, until `fields` say otherwise."""
    header = {"v": 1, "op": "predict", "stream": stream, "shape": rows.shape, "dtype": "float32"}
    return [json.dumps(header | fields).encode(), rows.tobytes()]


def kill(family: dict[str, psutil.Process], chance: random.Random) -> None:
    """kill -9 one or both of a daemon's processes. Raises TimeoutError if any outlives that."""
    for victim in chance.choice(VICTIMS):
        with suppress(psutil.NoSuchProcess):
            family[victim].kill()
    wait_for(lambda: all(map(_has_ended, family.values())))


def _has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
