"""Fixtures that write a file and read it back."""

import numpy as np
import pandas as pd
import pytest

from streamda.files.reader import Layout, read_recording


@pytest.fixture
def npz(tmp_path):
    def read(layout=None, **arrays):
        np.savez(tmp_path / "gate.npz", **arrays)
        return read_recording(tmp_path / "gate.npz", layout)

    return read


@pytest.fixture
def read(tmp_path):
    def read(text, name="lobby.csv", width=None, columns=None, **layout):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_recording(tmp_path / name, Layout(**layout), width=width, columns=columns)

    return read


@pytest.fixture
def frame(rng):
    """Forty rows of measurements, with their classes last."""
    frame = pd.DataFrame(rng.normal(size=(40, 9))).add_prefix("mfcc").add_suffix("_mean")
    return frame.assign(label=["oak", "elm"] * 20)
