"""Runs the benchmarks' work in other processes, and reads the CPU time that those have taken."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import TypeVar

import psutil
from threadpoolctl import threadpool_limits

from harness.fleets import Fleet

T = TypeVar("T")


def run_streamda(*arguments: object) -> None:
    """Run a command to its end. It prints to standard error, apart from the benchmark's tables."""
    command = [sys.executable, "-m", "streamda", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def over_fleets(
    job: Callable[[Fleet], list[T]], fleets: Iterable[Fleet], jobs: int | None
) -> list[T]:
    """Run the job on each fleet, in so many processes of one thread, and join its results."""
    with ProcessPoolExecutor(jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        return list(chain.from_iterable(pool.map(job, fleets)))


def children_cpu_seconds() -> float:
    """Return the CPU time of all processes that this one has started, living or ended."""
    total = os.times().children_user + os.times().children_system
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
