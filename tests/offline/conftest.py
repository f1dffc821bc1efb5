import sys
from typing import NamedTuple

import numpy as np
import pytest

from streamda.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Stream(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray


@pytest.fixture(scope="session")
def shifted(world):
    """A camera with an offset towards one class, which misleads the frozen model."""
    rows, labels = world.draw(1192, np.random.default_rng(2))
    return Stream(rows + np.float32(0.6 * (world.means[0] - world.means.mean(0))), labels)


@pytest.fixture
def streamda(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["streamda", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capsys.readouterr())

    return run
