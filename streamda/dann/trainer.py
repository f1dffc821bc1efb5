"""Where jobs run: the interface, and the trainer that uses a process on this machine."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe
from typing import Any, Protocol

from streamda.dann.job import Job
from streamda.dann.training import run
from streamda.model.predictor import Network

Work = Callable[[Any], bytes]  # takes a `Job` or a `BackboneJob`


def open_network(onnx: bytes) -> Network:
    """A job's result, ready to serve. Importing ONNX takes a second, so it is put off until now."""
    from streamda.dann.runtime import OnnxNetwork

    return OnnxNetwork(onnx)


class TrainerError(RuntimeError):
    """A job failed, or whatever ran it died. Later jobs are not affected."""


class Trainer(Protocol):
    """Runs jobs away from the caller's process."""

    slots: int  # jobs that it runs at once; a caller that keeps to this decides their order

    def submit(self, job: Job) -> Future[bytes]:
        """Never blocks. The future gives the ONNX network, a TimeoutError or a TrainerError."""

    def close(self) -> None:
        """Abandon the jobs that are left."""


class ProcessTrainer:
    """One job at a time, in a child process of low priority.

    The child uses at most `cpu_share` of one core, and is killed when a job has taken
    `time_limit` seconds on the clock. It stays for the next job, since importing torch costs more
    than training does, and is let go with its memory after `idle_limit` seconds without one. It is
    a subprocess because multiprocessing lets no daemonic process, such as a Dask worker, have one.
    """

    slots = 1

    def __init__(
        self,
        time_limit: float = 120,
        cpu_share: float = 0.5,
        *,
        idle_limit: float = 60,
        work: Work = run,
    ) -> None:
        self._time_limit, self._idle_limit = time_limit, idle_limit
        self._cpu_share, self._work = cpu_share, work
        self._runner = ThreadPoolExecutor(self.slots, thread_name_prefix="trainer")
        self._lock = threading.Lock()  # so that no child can slip in behind `close`
        self._closed = False
        self._child: subprocess.Popen[bytes] | None = None
        self._idle = _after(0, self._dismiss_child)

    def submit(self, job: Job) -> Future[bytes]:
        return self._runner.submit(self.train, job)

    def train(self, job: Job) -> bytes:
        """Run one job and wait for it. Only one thread at a time may call this."""
        self._idle.cancel()
        self._idle.join()
        try:
            return self._run_in(self._living_child(), job)
        except (TimeoutError, TrainerError):
            raise
        except Exception as error:  # such as no memory left to start a process
            raise TrainerError(f"the job could not be started: {error}") from error
        finally:
            self._idle = _after(self._idle_limit, self._dismiss_child)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child is not None:
                self._child.kill()
        self._runner.submit(self._dismiss_child).result()  # behind the jobs, which now fail

    def _run_in(self, child: subprocess.Popen[bytes], job: Job) -> bytes:
        limit, started = self._time_limit, time.monotonic()
        timer = _after(limit, child.kill)  # which also ends a `send` that is not read
        try:
            self._connection.send((self._work, job))
            answer: bytes | str = self._connection.recv()
        except (EOFError, OSError):
            code = child.wait()
            if time.monotonic() - started >= limit:
                raise TimeoutError(f"the job was stopped at its limit of {limit:g} s") from None
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            answer = f"the training process {cause}"
        finally:
            timer.cancel()
        if isinstance(answer, str):
            raise TrainerError(answer)
        return answer

    def _living_child(self) -> subprocess.Popen[bytes]:
        if self._child is not None and self._child.poll() is not None:
            self._dismiss_child()
        with self._lock:
            if self._closed:
                raise TrainerError("the trainer is closed")
            self._child = self._child or self._start_child()
            return self._child

    def _start_child(self) -> subprocess.Popen[bytes]:
        self._connection, theirs = Pipe()
        worker = ["-m", "streamda.dann.worker", str(theirs.fileno()), str(self._cpu_share)]
        one_thread = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")}
        said, stderr = os.pipe()
        threading.Thread(target=_log_lines, args=(said,), name="trainer log", daemon=True).start()
        with theirs, os.fdopen(stderr, "wb"):
            return subprocess.Popen(
                [sys.executable, "-P", *worker],
                stdin=subprocess.PIPE,  # never written to: it closes when this process dies
                stderr=stderr,
                pass_fds=[theirs.fileno()],
                env=os.environ | one_thread | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the parent to handle
            )

    def _dismiss_child(self) -> None:
        with self._lock:
            if self._child is not None:
                with self._connection, self._child:
                    self._child.kill()
                self._child = None


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def _log_lines(descriptor: int) -> None:
    """What torch prints goes through this process's log, and so keeps to its format."""
    with os.fdopen(descriptor, errors="replace") as lines:
        for line in lines:
            logging.getLogger(__name__).warning("trainer: %s", line.rstrip())
