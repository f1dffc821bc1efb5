"""Long work, such as a training: how it reports its progress, and how it runs in the background."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock, Thread
from typing import IO, Literal

import msgspec

SAVE_SECONDS = 0.25  # between two writes of a job's count
ENDED_EARLY = "it was stopped, or its process was killed, before it had finished"

Advance = Callable[..., None]  # takes the steps just done and, if it has become known, the total


class Progress:
    """Where long work reports to. This one shows nothing."""

    def say(self, *lines: str) -> None:
        """Take sentences for the user."""

    @contextmanager
    def counting(self, title: str, total: int | None = None) -> Iterator[Advance]:
        """Take one stage of the work, which counts its steps with the function that it is given."""
        yield lambda steps, total=None: None


class JobState(msgspec.Struct):
    """How far a job has come. `step` is the title of the stage that `done` and `total` count."""

    status: Literal["idle", "running", "done", "failed"] = "idle"
    name: str = ""
    started: float = 0.0  # a Unix time
    step: str = ""
    done: int = 0
    total: int | None = None
    lines: list[str] = []
    error: str | None = None
    pid: int = 0


class Job:
    """Runs one function at a time in a child process, whose state any process can read from `file`.

    The child holds a lock on a second file, which the kernel releases however the child ends. So
    a job outlives the process that started it, and one that was killed reads as failed.
    """

    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self._turn = Lock()  # While `state` holds the file's lock, `start` must not try it.

    def start(self, name: str, work: Callable[[Progress], object]) -> None:
        """Call `work`, which must pickle, in the child."""
        if os.name != "posix":
            raise ValueError("on Windows, use `streamda refit` and `streamda rollout` for this")
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn, self._lock_file() as lock, TemporaryFile() as call:
            if not _take(lock):
                raise ValueError("a job is running already; wait for it, or stop it")
            pickle.dump(work, call)
            call.seek(0)
            _save(self._file, JobState("running", name, time.time()))
            command = sys.executable, "-P", "-m", __name__, self._file
            child = subprocess.Popen(command, stdin=call, pass_fds=[lock.fileno()])
        Thread(target=child.wait, daemon=True).start()

    def state(self) -> JobState:
        if not self._file.exists():
            return JobState()
        with self._turn, self._lock_file() as lock:
            has_ended, state = _take(lock, shared=True), _load(self._file)
        if not has_ended:  # It counts as running until it has exited, and the next can start.
            state.status = "running"
        elif state.status == "running":
            state.status, state.error = "failed", ENDED_EARLY
        return state

    def stop(self) -> None:
        """End the job if it is running, and wait until it has ended."""
        while (state := self.state()).status == "running":
            if state.pid:  # A child that has only just started has not yet given its id.
                with suppress(ProcessLookupError):
                    os.kill(state.pid, signal.SIGKILL)
            time.sleep(0.05)

    def _lock_file(self) -> IO[str]:
        return self._file.with_suffix(".lock").open("a")


class _SavedProgress(Progress):
    def __init__(self, file: Path, state: JobState) -> None:
        self._file, self._state = file, state

    def say(self, *lines: str) -> None:
        self._state.lines += lines
        _save(self._file, self._state)

    @contextmanager
    def counting(self, title: str, total: int | None = None) -> Iterator[Advance]:
        state, saved = self._state, time.monotonic()

        def advance(steps: int, total: int | None = None) -> None:
            nonlocal saved
            state.done, state.total = state.done + steps, total or state.total
            if time.monotonic() > saved + SAVE_SECONDS:
                saved = time.monotonic()
                _save(self._file, state)

        state.step, state.done, state.total = title, 0, total
        _save(self._file, state)
        yield advance


def _take(lock: IO[str], shared: bool = False) -> bool:
    """Try to take the lock. Readers take it as `shared`, so that none seems to be a job."""
    import fcntl  # Windows lacks it, and there `fit` and `replay` still need `Progress`.

    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _load(file: Path) -> JobState:
    try:
        return JobState(**json.loads(file.read_bytes()))
    except ValueError:  # A power cut can leave the file empty.
        return JobState("failed", error=ENDED_EARLY)


def _save(file: Path, state: JobState) -> None:
    draft = file.with_suffix(".partial")
    draft.write_text(json.dumps(msgspec.structs.asdict(state)))  # msgspec refuses some file names
    draft.replace(file)


def _run(file: Path) -> None:
    """Do the work in the child. A fault of streamda's own also leaves its traceback on stderr."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with its parent, and quietly.
    state = _load(file)
    state.pid = os.getpid()
    _save(file, state)
    try:
        pickle.load(sys.stdin.buffer)(_SavedProgress(file, state))
        state.status = "done"
    except (ValueError, OSError) as error:
        state.status, state.error = "failed", str(error)
    except Exception as error:
        state.status, state.error = "failed", f"it failed on {error!r}"
        raise
    finally:
        _save(file, state)


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
