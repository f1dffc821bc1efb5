import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.daemons import running_daemon, wait_for
from streamda import Client, SourceModel
from streamda.wire import keys

EXAMPLES = Path(__file__).parents[2] / "examples"
# CI names a Python 3.10 that has pyzmq and nothing else.
OLD_PYTHON = os.environ.get("STREAMDA_OLD_PYTHON", sys.executable)


def run(*words, python=sys.executable, **options):
    command = [python, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in np.asarray(rows).tolist())


def answers(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_sender_predicts_learns_and_reports_refusals(model_path, model, world, tmp_path):
    keys.create(tmp_path, "daemon", "daemon")
    keys.create(tmp_path, "gate", "camera", ["gate"])
    pair = [str(tmp_path / "gate.key_secret"), str(tmp_path / "daemon.key")]
    rows, _ = world.draw(6, np.random.default_rng(0))
    with running_daemon(model_path, "--keys", tmp_path) as daemon:
        program = EXAMPLES / "sender.py", "gate", "--to", daemon.endpoint, "--keys", *pair
        served = answers(run(*program, python=OLD_PYTHON, input=as_lines(rows)))
        assert [answer["label"] for answer in served] == model.predict(rows).tolist()
        assert "takes 48" in run(*program, python=OLD_PYTHON, input="[1, 2]").stderr

        probe = f"""
from sender import Sender
sender = Sender({daemon.endpoint!r}, "gate", *{pair!r})
for number in range(100):
    sender.learn([number] * 48)
sender.learn([1, 2])
sender.close(timeout=60)
print(sender.dropped)
"""
        assert answers(run("-c", probe, python=OLD_PYTHON, cwd=EXAMPLES)) == [1]
        assert daemon.metric("streamda_rows_total", stream="gate") == 106


def test_the_sender_recovers_once_its_key_is_admitted(model_path, tmp_path):
    keys.create(tmp_path, "daemon", "daemon")
    public, secret = keys.create(tmp_path / "elsewhere", "gate", "camera", ["gate"])
    with running_daemon(model_path, "--keys", tmp_path) as daemon:
        probe = f"""
import shutil
from sender import Sender
sender = Sender({daemon.endpoint!r}, "gate", {str(secret)!r}, {str(tmp_path / "daemon.key")!r})
for attempt in range(30):
    try:
        sender.learn([1] * 48)
        sender.predict([1] * 48, timeout=0.5)
        break
    except TimeoutError:
        shutil.copy({str(public)!r}, {str(tmp_path)!r})
print(0 < attempt < 29 and sender.dropped and 1)
"""
        assert answers(run("-c", probe, python=OLD_PYTHON, cwd=EXAMPLES)) == [1]


@contextmanager
def edge_device(endpoint, model_file, **options):
    """Yields a function that has the running example classify one row."""
    command = [sys.executable, EXAMPLES / "edge.py", "gate", "--to", endpoint]
    command += ["--model", model_file, "--share", "0.5", "--check-every", "0.2"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, **pipes, **options) as device:

        def classify(row):
            device.stdin.write(as_lines([row]))
            return json.loads(device.stdout.readline())

        try:
            yield classify
        finally:
            device.kill()


def test_the_edge_device_swaps_in_new_models_and_outlasts_the_daemon(
    model_path, model, world, tmp_path
):
    rows, labels = world.draw(600, np.random.default_rng(0))
    rows += 2 * (world.means[0] - world.means[1]).astype(np.float32)
    with (
        running_daemon(model_path) as daemon,
        Client(daemon.endpoint, 30) as operator,
        edge_device(daemon.endpoint, tmp_path / "gate.onnx") as classify,
    ):
        versions = [classify(row)["model"] for row in rows]
        operator.sync()
        assert 200 < operator.status("gate")["streams"]["gate"]["rows"] < 400
        operator.control("gate", "freeze")
        served = operator.predict("gate", rows[:100])
        wait_for(lambda: classify(rows[0])["model"] == served.model)
        assert versions[0] == 0 < served.model
        daemon.stop()
        assert [classify(row)["label"] for row in rows[:100]] == served.labels
    with edge_device(daemon.endpoint, tmp_path / "gate.onnx") as classify:
        assert [classify(row)["label"] for row in rows[:100]] == served.labels
    assert np.mean(served.labels == labels[:100]) > np.mean(model.predict(rows) == labels)


def test_the_edge_device_skips_bad_lines_and_keeps_to_its_extractor(world, tmp_path):
    rows, labels = world.draw(300, np.random.default_rng(0))
    for name in "ab":
        SourceModel.fit(rows, labels, extractor=name).save(tmp_path / f"{name}.sda")
    kept, log = tmp_path / "gate.onnx", tmp_path / "log"
    bad = '[1, 2]\n[1, 2\n{"a": 1}\n7\n' + as_lines([[np.nan] * 48, ["1"] * 48])
    with running_daemon(tmp_path / "a.sda") as daemon:
        lines = bad + as_lines(rows[:1]) + bad + as_lines(rows[1:2])
        for program in ("edge.py", "--model", kept), ("sender.py",):
            done = run(*program, "gate", "--to", daemon.endpoint, input=lines, cwd=EXAMPLES)
            assert len(answers(done)) == 2
            assert done.stderr.count("Skipped line") == 12
    before = kept.read_bytes()
    with (
        running_daemon(tmp_path / "b.sda") as daemon,
        Client(daemon.endpoint, 30) as other_camera,
        log.open("w") as errors,
        edge_device(daemon.endpoint, kept, stderr=errors) as classify,
    ):
        other_camera.predict("gate", rows[:1])
        wait_for(lambda: classify(rows[0]) and "is for the extractor 'b'" in log.read_text(), 30)
        assert daemon.metric("streamda_rows_total", stream="gate") == 1
    assert kept.read_bytes() == before
