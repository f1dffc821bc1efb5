"""The parking pictures and their model, from which the benchmarks of video make their films."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.processes import run_streamda
from harness.archives import PARKING_SOURCE, unpack

NOISE = 8  # the deviation of a sensor's noise, in grey levels


class CarPark(NamedTuple):
    scratch: Path  # a folder that is deleted after the run
    pictures: Path  # with a folder for each camera
    model: Path
    videos: Path  # the folder for videos, which may hold those of an earlier run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the model and videos, to use again")


@contextmanager
def prepared(data: Path, keep: Path | None) -> Iterator[CarPark]:
    """Unpack the pictures, and fit the source camera's model unless `keep` holds it already."""
    with TemporaryDirectory() as scratch, TemporaryDirectory() as unpacked:
        pictures, kept = unpack(data, "cnrpark", Path(unpacked)), Path(keep or scratch).resolve()
        if not (model := kept / "model.sda").exists():
            run_streamda("fit", pictures / PARKING_SOURCE, "-o", model)
        yield CarPark(Path(scratch), pictures, model, kept)
