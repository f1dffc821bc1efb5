"""A real `streamda start`, and crops of its simulated car park."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import Request

import psutil

from harness.daemons import fetch, wait_for
from streamda.pictures.names import crop_name
from streamda.pictures.regions import crop
from streamda.project import simulated


class Started:
    def __init__(self, process, log_path):
        self.process, self._log_path, self._family = process, log_path, set()
        wait_for(lambda: "Ctrl-C" in self.log or process.poll() is not None, timeout=180)
        assert process.poll() is None, self.log
        self.link = self.log.split("The page is at ")[1].split()[0]

    @property
    def log(self):
        return self._log_path.read_text()

    def get(self, path):
        return json.load(fetch(f"{self.link}api/project/{path}", timeout=120))

    def post(self, path, **body):
        request = Request(f"{self.link}api/project/{path}", json.dumps(body).encode())
        return json.load(fetch(request, timeout=120))

    def states(self):
        """Return the first camera's states, by region."""
        return self.get("overview")["cameras"][0]["states"]

    def family(self):
        """The living processes of all that it has been seen to start."""
        with suppress(psutil.NoSuchProcess):
            self._family.update(psutil.Process(self.process.pid).children(recursive=True))
        return [each for each in self._family if command_of(each)]

    def part(self, word):
        """The oldest process with this word in its command, once there is one."""
        found = wait_for(lambda: [x for x in self.family() if word in command_of(x)])
        return min(found, key=lambda each: (each.create_time(), each.pid))


def command_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and " ".join(process.cmdline())
    return ""


@contextmanager
def running_start(folder, *flags):
    """Yields a `Started`. Its log is beside the folder."""
    command = [sys.executable, "-u", "-m", "streamda", "start", folder, "--no-browser", *flags]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    log_path = Path(f"{folder}.log")
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            yield Started(process, log_path)
            process.terminate()
            process.wait(180)
        finally:
            process.kill()


def store_crops(project, camera, states, start=datetime(2020, 1, 1, tzinfo=UTC), region="frame"):
    """Put a bay in each of these states into the crop store, and return the states by ref."""
    truth = {}
    for number, state in enumerate(states):
        taken = start + timedelta(seconds=number)
        frame = simulated.draw([state, "free", "free"], [int(taken.timestamp()), 0, 0])
        truth[ref := crop_name(camera, region, taken)] = state
        (project.crops / ref).parent.mkdir(parents=True, exist_ok=True)
        crop(frame, {region: simulated.BAYS[0]})[0].reduce(4).save(project.crops / ref)
    return truth
