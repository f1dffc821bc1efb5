"""A real `streamda serve` on loopback that leaves nothing behind, even after a kill -9."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import mkdtemp

from streamda.project.children import Child

# Free ports, so that no real camera or Prometheus takes this daemon for its own.
FLAGS = ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0", "--log-format", "json"]
FLAGS += ["--tune-every", "5", "--tune-cpu-share", "1", "--state", "state"]


@contextmanager
def temporary_daemon(model_file: bytes) -> Iterator[tuple[str, str]]:
    """Yields the daemon's endpoint and the URL of its metrics."""
    folder = mkdtemp(prefix="streamda-demo-")
    Path(folder, "model.sda").write_bytes(model_file)
    serve = ["streamda", "serve", "model.sda", *FLAGS]
    daemon = Child(serve, Path(folder), afterwards=["rm", "-rf", folder], TMPDIR=folder)
    with daemon.log, closing(daemon):
        line = b"it wrote no log"
        for line in daemon.log:
            if line.startswith(b"{") and (record := json.loads(line))["event"] == "serving":
                break
        else:
            raise ChildProcessError(f"the daemon did not start: {line.decode().strip()}")
        yield record["endpoint"], record["metrics"]
