"""Runs one `streamda` command, and measures its time, its CPU time and its memory."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple

import psutil

from benchmarks.processes import children_cpu_seconds

PROGRAM = [sys.executable, "-u", "-m", "streamda"]
SAMPLE_SECONDS, PATIENCE = 0.05, 1800


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


class Command:
    """A running `streamda` command. It is stopped at the end of a `with` block."""

    def __init__(self, *arguments: object) -> None:
        self._began = time.perf_counter(), children_cpu_seconds()
        descriptor, self._log = mkstemp(".log", dir=".")
        with os.fdopen(descriptor, "w") as log:
            command = [*PROGRAM, *map(str, arguments)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    @property
    def printed(self) -> str:
        return Path(self._log).read_text()

    def until(self, is_ready: Callable[[str], bool] | None = None) -> Cost:
        """Wait until the command has printed what is wanted, or else until it has ended well."""
        memory, sampled = [0.0], 0.0
        while self._process.poll() is None and not (is_ready and is_ready(self.printed)):
            if time.perf_counter() > self._began[0] + PATIENCE:
                raise TimeoutError(f"{self._process.args} hangs:\n{self.printed}")
            if time.perf_counter() > sampled + SAMPLE_SECONDS:
                memory.append(self._megabytes())
                sampled = time.perf_counter()
            time.sleep(0.005)
        if self._process.returncode != (None if is_ready else 0):
            raise ChildProcessError(f"{self._process.args} failed:\n{self.printed}")
        seconds, cpu = time.perf_counter() - self._began[0], children_cpu_seconds() - self._began[1]
        return Cost(seconds, cpu, max(memory))

    def stop(self) -> Cost:
        self._began = time.perf_counter(), children_cpu_seconds()
        self._process.send_signal(signal.SIGTERM)
        return self.until()

    def _megabytes(self) -> float:
        total = 0
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                total += process.memory_info().rss
        return total / 1e6


def run(*arguments: object) -> Cost:
    with Command(*arguments) as command:
        return command.until()
