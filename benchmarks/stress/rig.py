"""What the sections share: made-up cameras, bare messages and the form of a result."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.synthetic import Camera, World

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
