"""A real `streamda serve` on loopback that leaves nothing behind.

Run as a program, this file keeps that daemon and its folder, and removes both when its input ends.
That input is a pipe from the demo, which the system closes however the demo ends, even by kill -9.
"""

import json
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from threading import Thread

# Free ports, so that no real camera or Prometheus takes this daemon for its own.
FLAGS = ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0", "--log-format", "json"]
FLAGS += ["--tune-every", "5", "--tune-cpu-share", "1"]


@contextmanager
def temporary_daemon(model_file: bytes) -> Iterator[tuple[str, str]]:
    """Yields the daemon's endpoint and the URL of its metrics."""
    # The settings of a real deployment, such as its keys or its cluster, are not the demo's.
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("STREAMDA_")}
    command = [sys.executable, "-P", "-m", __name__]
    # In a session of its own, the keeper survives a kill of the demo's whole process group.
    with Popen(command, stdin=PIPE, stderr=PIPE, env=environment, start_new_session=True) as keeper:
        assert keeper.stdin is not None and keeper.stderr is not None
        try:
            pickle.dump(model_file, keeper.stdin)
            keeper.stdin.flush()
            line = b"it wrote no log"
            for line in keeper.stderr:
                if line.startswith(b"{") and (record := json.loads(line))["event"] == "serving":
                    break
            else:
                last_words = line.decode(errors="replace").strip()
                raise ChildProcessError(f"the daemon did not start: {last_words}")
            yield record["endpoint"], record["metrics"]
        finally:
            keeper.communicate()  # The log ends when the last of the daemon's processes has.


def _keep_daemon() -> None:
    def stop_with_demo() -> None:
        os.read(sys.stdin.fileno(), 1)
        daemon.terminate()

    # A signal for all of the demo's processes ends the demo, and so this one too, in good order.
    # A handler rather than SIG_IGN, which the daemon would inherit.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    with TemporaryDirectory(prefix="streamda-demo-") as folder:
        (model := Path(folder, "model.sda")).write_bytes(pickle.load(sys.stdin.buffer))
        command = [sys.executable, "-P", "-m", "streamda", "serve", str(model), *FLAGS]
        environment = os.environ | {"TMPDIR": folder, "STREAMDA_STATE": f"{folder}/state"}
        with Popen(command, stdin=DEVNULL, stdout=DEVNULL, env=environment) as daemon:
            Thread(target=stop_with_demo, daemon=True).start()


if __name__ == "__main__":
    _keep_daemon()
