"""The client's own distribution, and the commands where a library is left out."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

from harness.daemons import running_daemon
from streamda import __version__, extras
from tests.deploy.shipped import DEPLOY, ROOT

# CI names a Python 3.10 with the client's distribution, and the oldest numpy that it allows.
CAMERA_PYTHON = os.environ.get("STREAMDA_CAMERA_PYTHON")

CAMERA = """
import json, sys
import numpy as np
from streamda import Client

rows = np.array(json.load(sys.stdin))
with Client(sys.argv[1], timeout=60) as client:
    labels = client.predict("gate", rows[:8], refs=np.arange(8)).labels
    client.send("gate", rows[8:].tolist())
    client.sync()
    (item,) = client.review("gate", 1)
    client.label("gate", {item.ref: np.int64(0)})
    client.teach("gate", rows[:2].astype(np.float16), np.array([1, 2]))
    held = client.labelled("gate").rows.shape
    print(json.dumps([labels, held, client.status()["streams"]["gate"]["rows"]]))
try:
    from streamda import Adapter
except ImportError as error:
    sys.exit(str(error))
"""


def build(target, project, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=project, check=True)
    (built,) = folder.iterdir()
    return built


def test_the_clients_sdist_builds_a_wheel_that_alone_serves_a_camera(
    model, model_path, world, rng, tmp_path
):
    dist = tmp_path / "dist"
    with tarfile.open(build("sdist", DEPLOY / "client", dist / "sdist")) as sdist:
        sdist.extractall(dist, filter="data")
    wheel = build("wheel", dist / f"streamda_client-{__version__}", dist / "wheel")
    assert wheel.read_bytes() == build("wheel", DEPLOY / "client", dist / "direct").read_bytes()
    if not CAMERA_PYTHON:
        shutil.unpack_archive(wheel, tmp_path, "zip")
    rows = world.draw(40, rng)[0]
    with running_daemon(model_path) as daemon:
        command = [CAMERA_PYTHON or sys.executable, "-E", "-c", CAMERA, daemon.endpoint]
        given = json.dumps(rows.tolist())
        done = subprocess.run(command, input=given, capture_output=True, text=True, cwd=tmp_path)
    assert done.stderr.startswith("Adapter is not in streamda-client; ")
    assert json.loads(done.stdout) == [model.predict(rows[:8]).tolist(), [3, 48], 40]


@pytest.mark.skipif(not CAMERA_PYTHON, reason="needs the client alone, in STREAMDA_CAMERA_PYTHON")
def test_the_client_installs_in_under_100_megabytes():
    installed = Path(CAMERA_PYTHON).parents[1].glob("lib/*/site-packages/**/*")
    assert 1e6 < sum(path.stat().st_size for path in installed) < 100e6


def test_a_command_names_the_library_that_it_lacks(model_path, tmp_path):
    package, arguments = "pyarrow", ["rows.parquet"]
    (tmp_path / "rows.parquet").write_bytes(b"PAR1")
    hidden = f"import sys; sys.modules[{package!r}] = None; from streamda.__main__ import main"
    command = [sys.executable, "-c", f"{hidden}; main()", "replay", model_path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    cause, _, hint = done.stderr.rpartition(": ")
    assert cause == f"streamda: this needs {package}"
    assert {sys.executable, "install", package} < set(shlex.split(hint))


def test_a_hint_names_the_libraries_of_an_extra_and_never_streamda_itself():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    listed["pictures"][:1] = listed["train"] + listed["watch"]
    for extra in "train", "dask", "watch", "pictures":
        assert list(getattr(extras, extra.upper())) == listed[extra]
    sources = (path for path in ROOT.glob("streamda/**/*.py") if path.name != "extras.py")
    assert [path.name for path in sources if "pip install" in path.read_text("utf-8")] == []


@pytest.mark.parametrize("command", ["embed . -o rows.npz", "watch cameras.toml"])
def test_pictures_name_the_libraries_that_they_lack(tmp_path, command):
    hidden = "import sys; sys.modules['av'] = None; from streamda.__main__ import main; main()"
    arguments = [sys.executable, "-c", hidden, *command.split()]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "need more libraries" in line and extras.WATCH[0] in line
