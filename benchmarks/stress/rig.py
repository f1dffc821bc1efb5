"""What the sections share: made-up cameras, bare messages and the form of a result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zmq

from tests.synthetic import World

PATIENCE = 60.0  # seconds for any one reply; no section judges speed


class Check(NamedTuple):
    what: str
    figure: str
    passed: bool


def all_of(what: str, outcomes: list[bool]) -> Check:
    return Check(what, f"{sum(outcomes):,} of {len(outcomes):,}", bool(outcomes) and all(outcomes))


def none_of(what: str, count: float) -> Check:
    return Check(what, f"{count:,.0f}", count == 0)


def some_of(what: str, count: float) -> Check:
    """Shows that the run did what it set out to, so that its other checks mean something."""
    return Check(what, f"{count:,.0f}", count > 0)


class Camera:
    """A shifted view of the world, any of whose batches can be made again."""

    ROWS = 20  # a size that leaves the adapter's blocks half full

    def __init__(self, world: World, number: int, seed: int) -> None:
        self.name = f"camera-{number}"
        self._world, self._seed = world, (seed, number)
        self._offset = 0.3 * np.random.default_rng(self._seed).normal(size=world.width)

    def batch(self, number: int, *, moved: bool = False) -> np.ndarray:
        rows, _ = self._world.draw(self.ROWS, np.random.default_rng((*self._seed, 1 + number)))
        return (rows + (-self._offset if moved else self._offset)).astype(np.float32)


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


@contextmanager
def dealer(endpoint: str, **options: object) -> Iterator[zmq.Socket]:
    """A bare connection, which drops whatever it has not sent when it closes."""
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        for option, value in {"linger": 0, "rcvtimeo": int(PATIENCE * 1000), **options}.items():
            setattr(socket, option, value)
        socket.connect(endpoint)
        yield socket
