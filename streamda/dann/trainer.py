"""Running a training on this machine: in this process, or in a child."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe
from typing import IO, Any, Protocol

from streamda.dann.job import BackboneJob, Job
from streamda.model.predictor import Network

IDLE_SECONDS = 60  # after which the child is ended, so that its memory is free again


def run(job: Job | BackboneJob, report: Callable[[int], object] = lambda steps: None) -> bytes:
    """Train in this process, and return the network as ONNX. Raises ValueError if it diverges."""
    from streamda.dann import backbone, vectors  # here, so that only a trainer pays for torch

    return vectors.tune(job) if isinstance(job, Job) else backbone.train_backbone(job, report)


def open_network(onnx: bytes) -> Network:
    """Open a job's result for serving. ONNX is imported only here, since that takes a second."""
    from streamda.dann.runtime import OnnxNetwork

    return OnnxNetwork(onnx)


class TrainerError(ValueError):
    """A job failed, or whatever ran it died. Later jobs are not affected."""


class Trainer(Protocol):
    """Runs jobs away from the caller's process. A job is any function that pickles."""

    slots: int  # the number of jobs that a caller should submit at once

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        """Return at once, with a future of what the job returns, or of the error that ended it."""

    def close(self) -> None:
        """Abandon the jobs that are left."""


class ProcessTrainer:
    """Runs one job at a time, in a child process of low priority.

    The child uses at most `cpu_share` of one core, and is killed when a job has taken `time_limit`
    seconds on the clock. It stays for the next job, since importing torch costs more than training
    does. It is a subprocess, because multiprocessing refuses children to a Dask worker.
    """

    slots = 1

    def __init__(self, time_limit: float = 120, cpu_share: float = 0.5) -> None:
        self._time_limit, self._cpu_share = time_limit, cpu_share
        self._runner = ThreadPoolExecutor(self.slots, thread_name_prefix="trainer")
        self._child: subprocess.Popen[str] | None = None
        self._closed = False
        self._end_child_after(0)

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        return self._runner.submit(self._train, job)

    def close(self) -> None:
        self._closed = True
        self._end_child()

    def _train(self, job: Callable[[], Any]) -> Any:
        self._timer.cancel()
        self._timer.join()
        if self._child is None or self._child.poll() is not None:
            self._child = self._start_child()
        started = time.monotonic()
        self._end_child_after(0 if self._closed else self._time_limit)
        try:
            self._connection.send(job)
            result, failure = self._connection.recv()
        except (EOFError, OSError):
            code = self._child.wait()
            if time.monotonic() - started >= (limit := self._time_limit):
                raise TimeoutError(f"the job was stopped at its limit of {limit:g} s") from None
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            failure = f"the training process {cause}"
        finally:
            self._timer.cancel()
            self._end_child_after(IDLE_SECONDS)
        if failure:
            raise TrainerError(failure)
        return result

    def _start_child(self) -> subprocess.Popen[str]:
        self._connection, theirs = Pipe()
        worker = ["-m", "streamda.dann.worker", str(os.getpid()), str(self._cpu_share)]
        one_thread = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")}
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", *worker],
                stdin=theirs.fileno(),
                stderr=subprocess.PIPE,
                errors="replace",
                env=os.environ | one_thread | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the parent to handle.
            )
        threading.Thread(target=_log_lines, args=[child.stderr], daemon=True).start()
        return child

    def _end_child_after(self, seconds: float) -> None:
        self._timer: threading.Timer = threading.Timer(seconds, self._end_child)
        self._timer.daemon = True
        self._timer.start()

    def _end_child(self) -> None:
        if child := self._child:
            child.kill()
            child.wait()


def _log_lines(output: IO[str]) -> None:
    """Pass what torch prints through this process's log, so that it keeps to the log's format."""
    with output:
        for line in output:
            logging.getLogger(__name__).warning("trainer: %s", line.rstrip())
