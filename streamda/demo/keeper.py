"""The process that keeps the demo's daemon and its folder, and removes both when its input ends.

That input is a pipe from the demo, which the system closes however the demo ends, even by kill -9.

It prints the folder, waits for a line that says that the model is there, starts the daemon, and
prints the daemon's addresses, or its last words if it does not start.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Thread

MODEL_FILE = "model.sda"
TUNE_EVERY_SECONDS = 5


def main() -> None:
    # A signal for all of the demo's processes ends the demo, and so this one too, in good order.
    # A handler rather than SIG_IGN, which the daemon would inherit.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="streamda-demo-") as folder:
        _tell({"folder": folder})
        if os.read(sys.stdin.fileno(), 1):
            _keep(_start(Path(folder)))


def _start(folder: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "streamda", "serve", str(folder / MODEL_FILE)]
    command += ["--state", str(folder / "state"), "--log-format", "json"]
    command += ["--tune-every", str(TUNE_EVERY_SECONDS), "--tune-cpu-share", "1"]
    # Free ports, so that no real camera or Prometheus takes this daemon for its own.
    command += ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0"]
    # The settings of a real deployment, such as its keys or its cluster, are not the demo's.
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("STREAMDA_")}
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment | {"TMPDIR": str(folder)},
    )


def _keep(daemon: subprocess.Popen[bytes]) -> None:
    """Returns when the log ends, which is when the last of the daemon's processes has."""

    def stop_with_demo() -> None:
        os.read(sys.stdin.fileno(), 1)
        daemon.terminate()

    Thread(target=stop_with_demo, daemon=True).start()
    assert daemon.stderr is not None
    with daemon:
        last = b"it wrote no log"
        for last in daemon.stderr:
            if last.startswith(b"{") and (record := json.loads(last))["event"] == "serving":
                _tell(record)
    _tell({"last_words": last.decode(errors="replace").strip()})


def _tell(record: dict[str, str]) -> None:
    with suppress(BrokenPipeError):  # the demo is gone already
        os.write(sys.stdout.fileno(), json.dumps(record).encode() + b"\n")


if __name__ == "__main__":
    main()
