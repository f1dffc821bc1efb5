"""The command that makes the learned method's weights, on a tiny budget."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from streamda import Adapter
from streamda.adaptation.calibration import Calibration
from streamda.adaptation.methods.learned import WEIGHTS, LearnedAlignment
from tests.adaptation.cameras import accuracy, offset

pytest.importorskip("torch", reason="needs the train extra")


def test_it_makes_weights_that_fit_the_network_and_adapt(tmp_path, world, model, rng):
    output = tmp_path / "weights.safetensors"
    options = ["--output", tmp_path, "--held-out", tmp_path, "--effort", "0.003"]
    options.append("--suites")  # none, so simulated sites alone
    command = [sys.executable, "-m", "training", tmp_path, *options]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=120)

    new, shipped = map(safetensors.numpy.load_file, (output, WEIGHTS))
    assert {name: x.shape for name, x in new.items()} == {n: x.shape for n, x in shipped.items()}
    assert all(np.isfinite(each).all() for each in new.values())
    rows, labels = world.draw(1000, rng)
    rows += offset(world)
    made = Calibration.load(tmp_path / "calibration.json")
    adapter = Adapter(model, method=LearnedAlignment(output), calibration=made).partial_fit(
        rows[:400]
    )
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) + 0.05
