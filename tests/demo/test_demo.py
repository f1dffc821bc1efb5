"""`streamda demo`, with its real daemon."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from time import monotonic

import numpy as np
import psutil
import pytest

from harness.daemons import fetch, wait_for
from harness.fleets import answers
from streamda import Adapter, Client, SourceModel
from streamda.cli.demo import standings
from streamda.demo.cameras import CAMERAS, Digits, play_cameras
from streamda.demo.daemon import temporary_daemon
from streamda.extras import torch_installed


@pytest.fixture(scope="module")
def digits_model():
    return SourceModel.fit(*Digits().source())


@contextmanager
def running_demo(folder, seconds):
    """Yields the process once its daemon has a learner. Afterwards, nothing of it may be left."""
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "streamda", "demo", "--seconds", str(seconds)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder), "STREAMDA_KEYS": "/a/real/deployment"},
        start_new_session=True,
        # A shell's background job, as a test run may be, ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        family = set()

        def has_a_learner():
            family.update(psutil.Process(process.pid).children(recursive=True))
            assert process.poll() is None, process.stdout.read()
            with suppress(psutil.NoSuchProcess):
                return sum("serve" in each.cmdline() for each in filter(is_alive, family)) == 2

        try:
            wait_for(has_a_learner, timeout=180)
            assert list(folder.glob("streamda*"))
            yield process
            wait_for(lambda: not any(map(is_alive, family)))
            assert not list(folder.glob("streamda*"))
        finally:
            process.kill()
            for each in filter(is_alive, family):
                each.kill()


def first_table(process):
    text = ""
    while "\nmean" not in text:
        line = process.stdout.readline()
        assert line, text
        text += line
    return text


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_it_shows_every_camera_and_ends_by_itself(tmp_path):
    with running_demo(tmp_path, 1) as process:
        text = process.stdout.read()
        assert process.wait(120) == 0
    assert "simulated" in text and "1 of 1 s" in text
    for camera in CAMERAS:
        assert re.search(rf"^{camera.name} .* [\d.]+% +[\d.]+% ", text, re.MULTILINE)


def test_its_metrics_can_be_scraped_and_ctrl_c_leaves_nothing_behind(tmp_path):
    with running_demo(tmp_path, 600) as process:
        text = first_table(process)
        with fetch(re.search(r"http://127\.0\.0\.1:\S+", text)[0], timeout=60) as metrics:
            assert b'streamda_rows_total{stream="dim"}' in metrics.read()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
        assert "Traceback" not in process.stdout.read()


@pytest.mark.parametrize(("kill", "serving"), [(os.kill, True), (os.killpg, False)])
def test_kill_9_leaves_nothing_behind(tmp_path, kill, serving):
    with running_demo(tmp_path, 600) as process:
        if serving:
            first_table(process)
        kill(process.pid, signal.SIGKILL)


def test_a_daemon_that_does_not_start_says_why():
    with pytest.raises(ChildProcessError, match=r"did not start: .*model\.sda"):
        temporary_daemon(b"not a model").__enter__()


@pytest.mark.skipif(not torch_installed(), reason="needs torch")
def test_with_torch_a_tuned_model_reaches_the_guard(digits_model):
    deadline = monotonic() + 300
    with (
        temporary_daemon(digits_model.to_bytes()) as (endpoint, _),
        Client(endpoint, 120) as client,
    ):
        for _, scores in play_cameras(client, digits_model, Digits(), 1e6, 0.4):
            if any(each["promotions"] + each["refusals"] for each in scores):
                break
            assert monotonic() < deadline
        assert not any(score["labelled_rows"] for score in scores)


@pytest.mark.parametrize("camera", CAMERAS, ids=lambda camera: camera.name)
def test_a_changed_camera_gains_the_others_are_unharmed_and_one_alarms(digits_model, camera):
    digits = Digits()
    halves = [digits.frames(camera, 1600, late=late) for late in (False, True)]
    rows, truth = map(np.concatenate, zip(*halves, strict=True))
    adapter = Adapter(digits_model)
    adapted, source = answers(adapter, rows)[-800:], digits_model.predict(rows[-800:])
    gain = np.mean(adapted == truth[-800:]) - np.mean(source == truth[-800:])
    assert gain > (-0.02 if camera.name in ("twin", "three") else 0.05)
    assert adapter.status().drift_events == (camera.name == "knocked")


def test_the_view_fits_a_small_terminal_and_shows_a_loss_as_a_loss():
    status = {"tdas": None, "drift_score": 12.5, "drift_events": 1, "serving": "aligned"}
    status |= {"tuning": "off: no torch", "promotions": 0, "refusals": 0}
    status |= {"source": 1.0, "adapted": 0.5}
    text = standings([status | camera._asdict() for camera in CAMERAS], "30 of 30 s")
    assert text.count("\n") <= 24 - 3 and max(map(len, text.splitlines())) <= 80
    assert text.count("-50.0") == len(CAMERAS) + 1
    assert "torch is not installed" in text
