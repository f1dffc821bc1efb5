"""The `streamda` command, with faults that a test can set off.

The learner's process is forked from this one, so the changes reach it too.
"""

import os
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from streamda import Adapter
from streamda.cli.main import main
from streamda.daemon.learner import commands, metrics, tunings
from streamda.daemon.learner.ops.call import Result
from streamda.daemon.server import loop as server
from streamda.wire.messages import Refusal

PROGRAM = "tests.daemon.rigged"
# Rows that start with one of these values set off its fault.
FAIL_LEARNING, KILL_A_THREAD, PAUSE = 12_345.0, 54_321.0, 11_111.0
ROWS_A_SECOND = 4000  # at most; any machine can send ten times as many


def partial_fit(adapter, rows, *told, real=Adapter.partial_fit):
    if FAIL_LEARNING in rows[:, 0]:
        raise FloatingPointError("the basis is not finite")
    if KILL_A_THREAD in rows[:, 0]:
        threading.Thread(target=lambda: 1 / 0, name="needed").start()
    if PAUSE in rows[:, 0]:  # until the test deletes the file that appears
        (paused := Path(os.environ["PAUSED"])).touch()
        while paused.exists():
            time.sleep(0.01)
    time.sleep(len(rows) / ROWS_A_SECOND)
    return real(adapter, rows, *told)


def source(call, real=commands.HANDLERS["source"]):
    """The slips that a handler could make, each set off by a request's `source`."""
    match call.request.source:
        case "unlisted code":
            raise Refusal("unheard_of", "this code is in no table")
        case "message that is no text":
            raise Refusal("not_possible", OSError("full"))
        case "payload that is text":
            return Result({}, "text")
        case "payload that cannot be pickled":
            return Result({}, lambda: None)
    return real(call)


class FileTrainer:
    """Answers every job with the network in the file that NETWORK names."""

    slots = 1

    def submit(self, job):
        result = Future()
        result.set_result(Path(os.environ["NETWORK"]).read_bytes())
        return result

    def close(self):
        pass


if __name__ == "__main__":
    Adapter.partial_fit = partial_fit
    commands.HANDLERS["source"] = source
    metrics.HUNG_SECONDS = 2
    server.STALLED_SECONDS = int(os.environ.get("STALLED", server.STALLED_SECONDS))
    if "--dask" in sys.argv:
        from streamda.dann import cluster

        cluster.CONNECT_LIMIT = 0.1

        def start(client, real=cluster.Client.start, **options):
            type("Leaked", (), {"__del__": lambda _: 1 / 0})()  # a finaliser that fails
            real(client, **options)

        cluster.Client.start = start
    if "NETWORK" in os.environ:
        tunings.open_trainer = lambda settings: (FileTrainer(), "from a file")
    main()
