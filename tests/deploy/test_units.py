"""Each systemd unit's own command line, with the shipped settings, in a root of the test's own."""

import json
import os
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from contextlib import contextmanager

import psutil
import pytest

from harness.daemons import Daemon, fetch, wait_for
from streamda.project.folder import DAEMON_PORTS, free_port
from tests.deploy.shipped import DEPLOY, ROOT, image_instructions

pictures = pytest.importorskip("harness.pictures", reason="needs the watch extra")


def within(root, text):
    return re.sub(r"(?<![\w/])/(etc|var)/", rf"{root}/\1/", text)


def service(root, name):
    """The values of each of the unit's settings, with their paths moved into `root`."""
    settings, text = defaultdict(list), (DEPLOY / f"systemd/{name}.service").read_text()
    for key, value in re.findall(r"(?m)^(\w+)=(.*)", within(root, text)):
        settings[key] += value.split()
    return settings


@contextmanager
def running_unit(root, name, *flags, **variables):
    """Start a unit as systemd would, but for its user and its confinement. It logs to root/NAME."""
    unit = service(root, name)
    for key, parent in {"StateDirectory": "var/lib", "CacheDirectory": "var/cache"}.items():
        for folder in unit[key]:
            (root / parent / folder).mkdir(parents=True, exist_ok=True)
    variables |= dict(each.split("=", 1) for each in unit["Environment"])
    variables |= {"PATH": os.defpath, "HOME": str(root / "home"), "PYTHONPATH": str(ROOT)}
    with (root / name).open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "streamda", *unit["ExecStart"][1:], *flags],
            stdout=subprocess.DEVNULL if unit["StandardOutput"] == ["null"] else log,
            stderr=log,
            cwd=root,
            env=variables | {"ORT_DISABLE_TELEMETRY": "1"},
            umask=int(unit["UMask"][0], 8),
        )
    try:
        yield process
        process.terminate()
        assert process.wait(180) == 0, (root / name).read_text()
    finally:
        process.kill()
        process.wait()
    assert not (root / "home").exists()  # The unit's user has none.


def test_the_daemon_watch_and_the_refit_work_together_when_they_start_at_once(
    tmp_path, streamda, rng
):
    site, frames = tmp_path / "etc/streamda", tmp_path / "frames"
    (site / "watch").mkdir(parents=True)
    pictures.write_folder(tmp_path / "labelled", 6, rng)
    assert streamda("fit", "labelled", "--backbone", "builtin", "-o", site / "source.sda")[0] == 0
    settings = (DEPLOY / "systemd/streamda.toml").read_text()
    (site / "streamda.toml").write_text(within(tmp_path, settings))
    # The example's settings, with a folder for its camera and without its broker.
    example = within(tmp_path, (DEPLOY / "cameras.toml").read_text())
    example = re.sub(r"(?s)\[mqtt\].*?\n\n", "", example)
    example = re.sub(r'source = ".*"', f'source = "{frames}"', example)
    (site / "watch/cameras.toml").write_text(example)
    frames.mkdir()
    label = min(path.name for path in (tmp_path / "labelled").iterdir())
    endpoint = f"tcp://127.0.0.1:{free_port(DAEMON_PORTS)}"
    client = {"STREAMDA_TO": endpoint, "STREAMDA_WATCH_METRICS": "127.0.0.1:0"}
    flags = "--bind", endpoint, "--metrics", "127.0.0.1:0", "--log-format", "json"

    with (
        running_unit(tmp_path, "streamda-refit", **client) as refit,
        running_unit(tmp_path, "streamda-watch", **client) as watch,
        running_unit(tmp_path, "streamda", *flags) as serve,
    ):
        assert Daemon(serve, tmp_path / "streamda").probe("/readyz") == 200

        def answers():
            pictures.picture(label, rng, (640, 480)).save(frames / ".next", "JPEG")
            (frames / ".next").replace(frames / "frame.jpg")
            log = (tmp_path / "streamda-watch").read_text()
            assert watch.poll() is None, log
            return [json.loads(line) for line in re.findall(r"(?m)^\{.*\}$", log)]

        assert wait_for(answers, 180)[0]["camera"] == "gate"
        crops = tmp_path / tomllib.loads(example)["crops"]["folder"]
        assert str(crops) in service(tmp_path, "streamda-refit")["ExecStart"]
        wait_for(lambda: list(crops.glob("gate/**/*.jpg")))
        refit.wait(180)
        assert "Nothing to do" in (tmp_path / "streamda-refit").read_text()
    assert '"warning"' not in (tmp_path / "streamda").read_text()
    assert list((tmp_path / "var/lib/streamda").rglob("gate*"))


def test_start_puts_its_link_in_a_private_file_and_not_in_the_journal(tmp_path):
    file = tmp_path / "var/lib/streamda-start/.link"
    with running_unit(tmp_path, "streamda-start", "--port", "0") as start:
        link = wait_for(lambda: file.exists() and file.read_text().strip(), 180)
        sockets = psutil.Process(start.pid).net_connections
        listening = wait_for(lambda: [x.laddr.ip for x in sockets() if x.status == "LISTEN"])
        assert listening == ["127.0.0.1"]
        with fetch(f"{link}api/project/overview", timeout=120) as reply:
            assert json.load(reply)["cameras"] == []
    assert file.stat().st_mode & 0o077 == 0
    assert link.split("/")[-2] not in (tmp_path / "streamda-start").read_text()


def test_the_image_for_start_runs_the_units_command_on_a_volume():
    image = dict(image_instructions("start"))
    command = json.loads(image["CMD"])
    assert service("", "streamda-start")["ExecStart"][1:] == command
    assert image["VOLUME"] == command[1]
    assert "HEALTHCHECK" not in image  # The daemon's would fail until there is a model.
