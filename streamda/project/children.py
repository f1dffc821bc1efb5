"""Child processes that end with their parent, and that are started again when they die."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from threading import Thread

from streamda.daemon import logs
from streamda.daemon.settings import Settings

STOP_SECONDS = 60  # A daemon has so long to save its streams, and is then killed.
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 16  # seconds before a restart; each early death doubles it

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
    """A child that is kept running. `trouble` says why it died, until it has run for a while."""

    def __init__(self, name: str, arguments: Sequence[str], folder: Path) -> None:
        self.name, self._arguments, self._folder = name, arguments, folder
        self.trouble: str | None = None
        self._child: Child | None = None
        self._inputs: object = None
        self._last_line = ""
        self._began = self._due = 0.0
        self._pause = FIRST_PAUSE

    def keep(self, inputs: object) -> bool:
        """Run the part unless `inputs` is None, and restart it if they change. Call this often.

        Returns whether the part has died since the last call.
        """
        now = time.monotonic()
        if inputs != self._inputs:
            self.close()
            self._inputs, self._due, self._pause, self.trouble = inputs, now, FIRST_PAUSE, None
        if not self._child:
            if inputs is not None and now >= self._due:
                self._child, self._began = Child(self._arguments, self._folder), now
                self._reader = Thread(target=self._forward_log, args=[self._child], daemon=True)
                self._reader.start()
        elif (status := self._child.process.poll()) is not None:
            self.close()
            if status:  # `watch` ends with 0 once it has played its video files.
                cause = self._last_line.removeprefix("streamda: ")
                self.trouble = cause if status > 0 else f"it was killed by signal {-status}"
                logs.warning("part died", part=self.name, cause=self.trouble)
            self._due = now + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE) if status else FIRST_PAUSE
            return bool(status)
        elif now - self._began > LONGEST_PAUSE / 2:
            self.trouble, self._pause = None, FIRST_PAUSE
        return False

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._reader.join(1)  # for its last words
            self._child = None

    def _forward_log(self, child: Child) -> None:
        with child.log:
            for line in child.log:
                self._last_line = line.decode(errors="replace").strip()
                with suppress(OSError):  # The terminal may be gone.
                    os.write(2, line)
