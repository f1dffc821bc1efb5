import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from harness.browser import running_browser
from harness.synthetic import World
from streamda.cli.main import main

# These reach pytest's workers and the hundreds of Pythons that they start. With a BLAS thread for
# each core in each of them, the tests take several times as long.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["FORK_DAEMONS"] = "1"  # see harness/forked.py


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="session")
def model(world):
    from streamda import SourceModel

    return SourceModel.fit(*world.draw(1500, np.random.default_rng(1)))


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "source.sda"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("STREAMDA_TEST_DATA")
    if not folder:
        pytest.skip("needs the public data sets: name their folder in STREAMDA_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def browser():
    """One browser for all tests, since starting one is slow."""
    pytest.importorskip("selenium", reason="needs the dev extra")
    with ExitStack() as stack:
        try:
            running = stack.enter_context(running_browser())
        except FileNotFoundError as missing:
            pytest.skip(str(missing))
        yield running


@pytest.fixture
def rng():
    return np.random.default_rng(3)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Stream(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray


@pytest.fixture(scope="session")
def shifted(world):
    """A camera with an offset towards one class, which misleads the source model."""
    rows, labels = world.draw(1192, np.random.default_rng(2))
    return Stream(rows + np.float32(0.6 * (world.means[0] - world.means.mean(0))), labels)


@pytest.fixture
def streamda(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "nice", lambda steps: 0)  # training would slow all later tests

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamda", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capsys.readouterr())

    return run
