"""streamda beside MLServer, and ZeroMQ's replies beside bad HTTP requests. It takes 2 minutes.

python -m venv mlserver && mlserver/bin/pip install mlserver
python -m benchmarks.throughput.web mlserver
"""

import argparse
import json
import multiprocessing
import os
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import Request

import numpy as np

from benchmarks.tables import print_table
from benchmarks.throughput import servers, web_load
from benchmarks.throughput.cameras import CLASSES, WARM_ROWS, Cameras, ages, scenery
from benchmarks.throughput.load import UNDER_WAY, Connection, Crowd
from benchmarks.throughput.spread import interleaved, spread
from benchmarks.throughput.web_load import Address
from harness.daemons import fetch, wait_for

HOST = "127.0.0.1"
STREAMS, ROUNDS = 100, 5
CAMERA_RATE = 500  # ZeroMQ's messages a second, beside the bad requests
# The quickest way to run MLServer on two cores: no worker processes, log, metrics or compression.
MLSERVER = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}

Load = Callable[[int, float], float]  # from requests under way and seconds, to requests a second


@contextmanager
def mlserver(environment: Path, width: int) -> Iterator[tuple[servers.Server, Address, Load]]:
    """MLServer with the daemon's source model, its REST address, and a load for its gRPC."""
    model, rows = scenery(width, CLASSES)
    with socket.create_server((HOST, 0)) as rest, socket.create_server((HOST, 0)) as grpc:
        ports = {"http_port": rest.getsockname()[1], "grpc_port": grpc.getsockname()[1]}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        arrays = {name: getattr(model.predictor, name) for name in ("centre", "weights", "bias")}
        np.savez(Path(folder, "arrays.npz"), rows=rows[:WARM_ROWS], **arrays)
        copy(Path(__file__).with_name("mlserver_peer.py"), folder)
        Path(folder, "settings.json").write_text(json.dumps(MLSERVER | ports | {"host": HOST}))
        described = {"name": "model", "implementation": "mlserver_peer.Linear"}
        Path(folder, "model-settings.json").write_text(json.dumps(described))

        def start(program: str, *arguments: str, **options: object) -> subprocess.Popen:
            command = [environment.absolute() / "bin" / program, *arguments]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, **options))
            stack.callback(process.kill)
            return process

        server = start("mlserver", "start", ".", stdout=subprocess.DEVNULL)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        client = start("python", "mlserver_peer.py", f"{HOST}:{ports['grpc_port']}", **pipes)

        def over_grpc(under_way: int, seconds: float) -> float:
            print(under_way, seconds, file=client.stdin, flush=True)
            return float(client.stdout.readline())

        address = HOST, ports["http_port"]
        wait_for(lambda: _probabilities(address, rows[:1]) is not None, timeout=120)
        yield servers.Server("", server.pid), address, over_grpc


def _probabilities(address: Address, rows: np.ndarray) -> list[float] | None:
    """None while the server does not answer."""
    data = b'"data":' + json.dumps(rows.ravel().tolist()).encode()
    body, headers = (
        web_load.inference("check", rows.shape, data),
        {"Content-Type": "application/json"},
    )
    request = Request("http://{}:{}/v2/models/model/infer".format(*address), body, headers)
    try:
        with fetch(request, timeout=60) as response:
            return json.load(response)["outputs"][2]["data"]
    except OSError:
        return None


def race(
    ours: servers.Streamda, address: Address, environment: Path, width: int, seconds: float
) -> None:
    rows = scenery(width, CLASSES)[1]
    requests = web_load.single_rows(rows[:WARM_ROWS], list(ages(STREAMS)))
    messages = Cameras(width, ages(STREAMS)).messages(1)
    with (
        mlserver(environment, width) as (theirs, their_address, over_grpc),
        closing(Connection(ours.endpoint)) as link,
    ):
        answers = (_probabilities(each, rows[:8]) for each in (address, their_address))
        np.testing.assert_allclose(*answers, atol=1e-4)

        def over_zeromq(under_way: int, seconds: float) -> float:
            if under_way > 1:
                return link.flood(messages, seconds)
            return 1 / float(np.mean(link.one_at_a_time(messages, seconds)))

        def timed(server: servers.Server, load: Load, under_way: int) -> list[float]:
            """The rate, and the microseconds of CPU that the server spends on a request."""
            used, rate = server.cpu_seconds(), load(under_way, seconds)
            link.sync()  # so that streamda pays for its learning, and takes none of MLServer's turn
            return [rate, 1e6 * (server.cpu_seconds() - used) / (rate * seconds)]

        contests = {
            "HTTP against REST": [
                partial(web_load.flood, x, requests) for x in (address, their_address)
            ],
            "ZeroMQ against gRPC": [over_zeromq, over_grpc],
        }

        def line(name: str, under_way: int) -> list[object]:
            runs = {}
            for server, load in zip((ours, theirs), contests[name], strict=True):
                load(under_way, seconds / 4)  # first calls are slow
                runs[server] = partial(timed, server, load, under_way)
            mine, other = interleaved(runs, ROUNDS).values()
            rates, costs = ([f"{np.median(x[:, n]):,.0f}" for x in (mine, other)] for n in (0, 1))
            return [name, under_way, *rates, spread(mine[:, 0] / other[:, 0], ".1f"), *costs]

        header = ["", "under way", "streamda/s", "MLServer/s", "ratio", "µs of CPU", "MLServer's"]
        print_table(header, (line(name, n) for name in contests for n in (1, UNDER_WAY)))


def disturb(ours: servers.Streamda, address: Address, width: int, seconds: float) -> None:
    messages = Cameras(width, ages(STREAMS)).messages(1)
    nuisances = web_load.nuisances(scenery(width, CLASSES)[1])
    fork = multiprocessing.get_context("fork")  # so that no huge request has to be copied
    trips, sent = {kind: [] for kind in nuisances}, {kind: fork.Value("i") for kind in nuisances}

    def pester(kind: str) -> None:
        sent[kind].value += web_load.pester(address, kind, nuisances[kind], 2 * seconds)

    with closing(Crowd(ours.endpoint, 1)) as crowd, closing(Connection(ours.endpoint)) as link:
        for kind in list(nuisances) * ROUNDS:
            (process := fork.Process(target=pester, args=[kind])).start()
            trips[kind] += crowd.paced(messages, CAMERA_RATE, round(2 * seconds * CAMERA_RATE))
            process.join()
            link.sync()
            time.sleep(seconds / 5)  # for the front to close what was left open
    print_table(
        ["HTTP requests", "sent", "ZeroMQ's median ms", "p99", "longest"],
        (
            [kind, f"{sent[kind].value:,}"]
            + [f"{1000 * x:.2f}" for x in np.percentile(trips[kind], [50, 99, 100])]
            for kind in nuisances
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="a virtual environment that has MLServer")
    parser.add_argument("--width", type=int, default=768, help="of a row")
    parser.add_argument("--seconds", type=float, default=1, help="the unit of every measurement")
    options = parser.parse_args()
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    flags = "--http", f"{HOST}:0", "--tune-every", 0
    with servers.streamda(options.width, STREAMS, *flags) as ours:
        address = HOST, urlsplit(ours.daemon.http_url).port
        race(ours, address, options.environment, options.width, options.seconds)
        disturb(ours, address, options.width, options.seconds)


if __name__ == "__main__":
    main()
