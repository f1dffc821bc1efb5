"""While a fleet is being upgraded, new commands meet daemons of the release before."""

import io
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import SourceModel
from tests.daemon.earlier_states import KEPT

RELEASE = "83f943c"
MODEL = KEPT / "format-1" / "source.sda"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    command = ["git", "archive", RELEASE, "streamda"]
    try:
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs git and the project's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    program = ("-P", "-m", "streamda")  # -P, or the working folder's package would come first
    with running_daemon(MODEL, program=program, env={"PYTHONPATH": str(folder)}) as daemon:
        yield daemon.endpoint


def test_commands_work_on_a_daemon_of_the_release_or_say_to_upgrade_it(streamda, endpoint, rng):
    to = ("--to", endpoint, "--timeout", 60)
    np.save("gate.npy", rng.normal(size=(40, SourceModel.load(MODEL).width)))

    assert streamda("send", "gate.npy", "--stream", "gate", *to).status == 0
    assert "1 stream:" in streamda("status", *to).out
    assert "40 answered" in streamda("status", "gate", *to).out
    assert "runs 0.1.0: upgrade it first" in streamda("rollout", MODEL, *to).err
