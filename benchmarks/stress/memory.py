"""The server's memory while peers pipeline more than it can answer."""

import json
import resource
from pathlib import Path

import numpy as np
import zmq

from benchmarks.stress.rig import Check, Rig, message
from harness.daemons import running_daemon

STREAMS = 8
# Peers, requests from each, rows in a request, and the megabytes that docs/limits.md allows
# at a width of 512.
FLOODS = ((3, 24, 16_384, 750), (3000, 8, 64, 1500), (3000, 100, 1, 1400))


def run(rig: Rig) -> list[Check]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return [check for flood in FLOODS for check in _flood(rig, *flood)]


def _flood(rig: Rig, peers: int, requests: int, rows: int, allowed: int) -> list[Check]:
    batch, _ = rig.world.draw(rows, np.random.default_rng(rig.seed))
    frames = [[*map(zmq.Frame, message(str(number), batch))] for number in range(STREAMS)]
    with running_daemon(rig.model_path) as daemon, zmq.Context() as context:
        before = _peak_megabytes(daemon.process.pid)
        context.max_sockets = peers + 1
        sockets = [context.socket(zmq.DEALER) for _ in range(peers)]
        for socket in sockets:
            socket.connect(daemon.endpoint)
        for _ in range(requests):
            for number, socket in enumerate(sockets):
                socket.send_multipart(frames[number % STREAMS], copy=False)
        replies = [json.loads(each.recv_multipart()[0]) for each in sockets * requests]
        growth = _peak_megabytes(daemon.process.pid) - before
        context.destroy(linger=0)
        daemon.process.kill()  # a clean stop would learn the queued rows
    codes = [reply["error"]["code"] for reply in replies if not reply["ok"]]
    what = f"{peers:,} peers, {requests} requests of {rows:,} rows"
    return [
        Check(f"{what}: growth, MB", f"{growth:,}", growth < allowed),
        Check("refused, all as busy", f"{len(codes):,} of {len(replies):,}", {*codes} <= {"busy"}),
    ]


def _peak_megabytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if line.startswith("VmHWM"))
