"""A real `streamda serve` on free loopback ports, for tests and benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil
import zmq
from prometheus_client.parser import text_string_to_metric_families

from harness.forked import ForkedCommand

# Loopback must never go through a proxy that the environment names.
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def wait_for(condition, timeout=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not true after {timeout} s: {condition}")
        time.sleep(0.02)
    return value


class Daemon:
    def __init__(self, process, log_path):
        self.process, self.log_path = process, log_path
        wait_for(lambda: self.events("serving") or process.poll() is not None, timeout=180)
        if not self.events("serving"):
            raise RuntimeError(f"the daemon exited with {process.returncode}:\n{self.log}")
        (serving,) = self.events("serving")
        self.endpoint, self.metrics_url = serving["endpoint"], serving["metrics"]
        self.http_url = serving.get("http")

    @property
    def log(self):
        return self.log_path.read_text()

    def processes(self):
        """Each of the daemon's processes, by its job. A trainer comes and goes."""
        found = {"server": psutil.Process(self.process.pid)}
        children = sorted(found["server"].children(), key=lambda x: (x.create_time(), x.pid))
        found.update(zip(("learner", "front"), children, strict=False))
        for child in found["server"].children(recursive=True):
            if child not in children:
                found["trainer"] = child
        return found

    def probe(self, path):
        """The HTTP status of a path on the metrics address."""
        try:
            with fetch(self.metrics_url.removesuffix("/metrics") + path, timeout=60) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    def events(self, name):
        """The log's records of one kind."""
        lines = [line for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [record for record in map(json.loads, lines) if record["event"] == name]

    def scrape(self):
        with fetch(self.metrics_url, timeout=60) as response:
            return response.read().decode()

    def samples(self):
        families = text_string_to_metric_families(self.scrape())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series with this full name and these labels, or None if there is none."""
        values = [
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def stop(self):
        """Stop cleanly, and return the exit status."""
        self.process.terminate()
        return self.process.wait(timeout=180)


@contextmanager
def running_daemon(model_path, *flags, state=None, env=None, program="streamda"):
    """Yields a `Daemon` once it serves, and stops it cleanly afterwards.

    Tuning is off unless `flags`, which override the ones here, turn it on. Without `state`, the
    daemon gets a temporary folder. `program` is the module to run. While FORK_DAEMONS is set, as
    it is in the tests, a daemon gets a new interpreter only if `env` has a PYTHONPATH.
    """
    with tempfile.TemporaryDirectory() as scratch:
        log_path = Path(scratch, "log")
        command = ["serve", model_path]
        command += ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0"]
        command += ["--state", state or Path(scratch, "state"), "--log-format", "json"]
        command += ["--tune-every", "0", *flags]
        inherited = {key: value for key, value in os.environ.items() if "STREAMDA_" not in key}
        command, env = list(map(str, command)), env or {}
        with log_path.open("w") as log:
            if os.environ.get("FORK_DAEMONS") and "PYTHONPATH" not in env:
                process = ForkedCommand(program, command, log_path, inherited | env)
            else:
                command = [sys.executable, "-m", program, *command]
                process = subprocess.Popen(command, stderr=log, env=inherited | env)
        try:
            daemon = Daemon(process, log_path)
            yield daemon
            daemon.stop()
        finally:
            process.kill()
            process.wait()


@contextmanager
def dealer(endpoint, **options):
    """A bare connection, which drops whatever it has not sent when it closes."""
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        for option, value in {"linger": 0, "rcvtimeo": 60_000, **options}.items():
            setattr(socket, option, value)
        socket.connect(endpoint)
        yield socket
