"""A real `streamda serve` on loopback that leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from streamda.model.source import SourceModel

TUNE_EVERY_SECONDS = 5


class Addresses(NamedTuple):
    endpoint: str
    metrics: str


@contextmanager
def temporary_daemon(model: SourceModel) -> Iterator[Addresses]:
    with tempfile.TemporaryDirectory(prefix="streamda-demo-") as folder:
        model.save(Path(folder, "model"))
        command = [sys.executable, "-P", "-m", "streamda", "serve", str(Path(folder, "model"))]
        command += ["--state", str(Path(folder, "state")), "--log-format", "json"]
        command += ["--tune-every", str(TUNE_EVERY_SECONDS), "--tune-cpu-share", "1"]
        # Free ports, so that no real camera or Prometheus takes this daemon for its own.
        command += ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0"]
        # The settings of a real deployment, such as its keys or its cluster, are not the demo's.
        environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("STREAMDA_")}
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment,
        ) as daemon:
            assert daemon.stderr is not None
            # Unread, the log would fill its pipe and block the daemon.
            drain = Thread(target=deque, args=(daemon.stderr, 0))
            try:
                addresses = _wait_until_serving(daemon.stderr)
                drain.start()
                yield addresses
            finally:
                interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # for a second Ctrl-C
                daemon.terminate()
                # The log ends when the last of the daemon's processes has.
                if drain.is_alive():
                    drain.join()
                daemon.stderr.read()
                signal.signal(signal.SIGINT, interrupt)


def _wait_until_serving(log: Iterable[bytes]) -> Addresses:
    line = b""
    for line in log:
        if line.startswith(b"{") and (record := json.loads(line))["event"] == "serving":
            return Addresses(record["endpoint"], record["metrics"])
    raise ChildProcessError(f"the daemon did not start: {line.decode(errors='replace').strip()}")
