"""A real `streamda serve` on loopback that leaves nothing behind."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from streamda.demo import keeper
from streamda.model.source import SourceModel


class Addresses(NamedTuple):
    endpoint: str
    metrics: str


@contextmanager
def temporary_daemon(model: SourceModel) -> Iterator[Addresses]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", keeper.__name__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # so that it survives a kill of the demo's whole process group
    ) as process:
        assert process.stdin is not None and process.stdout is not None
        try:
            model.save(Path(json.loads(process.stdout.readline())["folder"], keeper.MODEL_FILE))
            process.stdin.write(b"\n")
            record = json.loads(process.stdout.readline())
            if "endpoint" not in record:
                raise ChildProcessError(f"the daemon did not start: {record['last_words']}")
            yield Addresses(record["endpoint"], record["metrics"])
        finally:
            process.stdin.close()
            process.wait()  # Popen itself would not wait after Ctrl-C
