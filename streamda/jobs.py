"""Long work, such as a training: how it reports its progress, and how it runs in the background."""

import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen
from threading import Lock, Thread
from typing import Any, Literal

import msgspec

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


class Job:
    """Runs one function at a time in a child process, which prints each change of `state`.

    The child ends with this process, so a restarted page never has a job that it cannot see.
    """

    def __init__(self) -> None:
        self.state, self._turn = JobState(), Lock()

    def start(self, name: str, work: Callable[[Progress], object]) -> None:
        """Call `work`, which must pickle, in the child."""
        with self._turn:
            if self.state.status == "running":
                raise ValueError("a job is running already; wait for it, or stop it")
            self._child = Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE)
            self.state = JobState("running", name, time.time())
            self._follower = Thread(target=self._follow, args=[work], daemon=True)
            self._follower.start()

    def stop(self) -> None:
        """End the job if it is running, and wait until it has ended."""
        with self._turn:
            if self.state.status == "running":
                self._child.kill()
                self._follower.join()

    def _follow(self, work: Callable[[Progress], object]) -> None:
        # The child may be killed before it has read its work, or in the middle of a line.
        with suppress(BrokenPipeError, json.JSONDecodeError), self._child as child:
            assert child.stdin and child.stdout
            pickle.dump(work, child.stdin)
            child.stdin.flush()  # The pipe stays open for as long as this process lives.
            for line in child.stdout:
                self.state = msgspec.structs.replace(self.state, **json.loads(line))
        error = self.state.error or (ENDED_EARLY if self._child.returncode else None)
        status = "failed" if error else "done"
        self.state = msgspec.structs.replace(self.state, status=status, error=error)


class _Reporter(Progress):
    """Sends the child's progress to its parent."""

    def __init__(self) -> None:
        self._pipe, self._lines = os.dup(1), list[str]()
        os.dup2(2, 1)  # so that what a library prints is not taken for a report

    def report(self, **changes: Any) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, f"{json.dumps(changes)}\n".encode())

    def say(self, *lines: str) -> None:
        self._lines += lines
        self.report(lines=self._lines)

    @contextmanager
    def counting(self, title: str, total: int | None = None) -> Iterator[Advance]:
        done, known_total = 0, total

        def advance(steps: int, total: int | None = None) -> None:
            nonlocal done, known_total
            done, known_total = done + steps, total or known_total
            self.report(step=title, done=done, total=known_total)

        advance(0)
        yield advance


def _end_with_parent() -> None:
    os.read(0, 1)  # This returns once the parent has ended, even by a kill -9.
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with its parent, and quietly.
    reporter = _Reporter()
    try:
        work = pickle.load(sys.stdin.buffer)
        if os.name == "posix":  # On Windows, a pending read of the input can block imports.
            Thread(target=_end_with_parent, daemon=True).start()
        work(reporter)
    except (ValueError, OSError) as error:
        reporter.report(error=str(error))
    except Exception as error:  # A fault that is not the user's also leaves its traceback.
        reporter.report(error=f"it failed on {error!r}")
        raise
