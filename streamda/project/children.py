"""Child processes that end with their parent, and that are started again when they die."""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from threading import Event, Thread

from streamda.daemon import logs
from streamda.daemon.settings import Settings

STOP_SECONDS = 60  # A daemon has so long to save its streams, and is then killed.
TICK_SECONDS = 0.25
SETTLE_SECONDS = 8  # A part that has died twice within this time waits as long for its next start.

# The keeper's input is a pipe from the parent, which the system closes however the parent ends.
# Its output is the reading end of the child's log, which ends once all the child's processes have.
_KEEPER = 'read _; kill -TERM -"$0"; cat <&1 >/dev/null; "$@"'
_SETTINGS = {f"STREAMDA_{name.upper()}" for name in (*Settings.model_fields, "config")}


class Child:
    """Runs `python -m MODULE ...`, and a shell that stops it even if this process gets a kill -9.

    Once the child has ended, the shell runs the command `afterwards`. The child does not inherit
    the STREAMDA_* variables that configure a daemon, since those are meant for the user's own.
    """

    def __init__(
        self, arguments: Sequence[str], folder: Path, afterwards: Sequence[str] = (), **env: str
    ) -> None:
        env = {key: x for key, x in os.environ.items() if key.upper() not in _SETTINGS} | env
        # In sessions of their own, the two survive a kill of this process's whole group.
        self.process = Popen(
            [sys.executable, "-P", "-m", *arguments],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=PIPE,
            cwd=folder,
            env=env,
            start_new_session=True,
        )
        assert self.process.stderr
        self.log = self.process.stderr
        keeper = ["sh", "-c", _KEEPER, str(self.process.pid), *afterwards]
        self._keeper = Popen(
            keeper, stdin=PIPE, stdout=self.log, stderr=DEVNULL, start_new_session=True
        )

    def close(self) -> None:
        """Stop the child and all that it has started, and wait for that."""
        self.process.terminate()
        with suppress(TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError, PermissionError):  # Nothing is left of it.
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._keeper.communicate()


class Part:
    """A child that runs unless `inputs()` is None, and is restarted when it dies or they change.

    `trouble` says why it last died, until it has run for a while.
    """

    def __init__(
        self, name: str, arguments: Sequence[str], folder: Path, inputs: Callable[[], object]
    ) -> None:
        self.name, self._start, self._inputs = name, partial(Child, arguments, folder), inputs
        self.trouble: str | None = None
        self._stopping, self._thread = Event(), Thread(target=self._keep_running, name=name)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_running(self) -> None:
        while not self._stopping.wait(TICK_SECONDS):
            try:
                if (inputs := self._inputs()) is not None:
                    self._run_child(inputs)
                self.trouble = None
            except OSError as error:  # The child has failed, or could not even be started.
                logs.warning("part died", part=self.name, cause=str(error))
                died_before, self.trouble = self.trouble, str(error)
                self._stopping.wait(SETTLE_SECONDS if died_before else 0)

    def _run_child(self, inputs: object) -> None:
        settled = time.monotonic() + SETTLE_SECONDS
        with ThreadPoolExecutor(1) as reader, closing(self._start()) as child:
            last_line = reader.submit(_forward_log, child)
            while (status := child.process.poll()) is None:
                if self._stopping.wait(TICK_SECONDS) or self._inputs() != inputs:
                    return
                if time.monotonic() > settled:
                    self.trouble = None
        if status:  # `watch` ends with 0 once it has played its video files.
            cause = last_line.result() if status > 0 else f"it was killed by signal {-status}"
            raise ChildProcessError(cause.removeprefix("streamda: "))


def _forward_log(child: Child) -> str:
    """Copy the child's log to this process's until it ends, and return its last line."""
    line = b"it wrote no log"
    with child.log:
        for line in child.log:
            with suppress(OSError):  # The terminal may be gone.
                os.write(2, line)
    return line.decode(errors="replace").strip()
