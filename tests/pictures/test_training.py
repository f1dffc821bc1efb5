"""`fit` with a trained backbone. Tiny networks stand in for the two that are downloaded."""

import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

from harness.pictures import picture, tile, trainable_backbone, write_model, write_video
from streamda import SourceModel
from streamda.jobs import Progress
from streamda.pictures import fitting, samples, training
from streamda.pictures.backbone import loading
from streamda.pictures.fitting import fit_folders
from streamda.records.classes import ClassList

pytest.importorskip("torch", reason="needs the pictures extra")


def write_stripes(folder, count, rng):
    """The classes differ only in the direction of stripes, which averaging over cells removes."""
    for number in range(count):
        label = ("across", "down")[number % 2]
        wave = 45 * np.sin((np.arange(16) + rng.uniform(0, 4)) * np.pi / 2)
        wave = wave[:, None, None] if label == "across" else wave[None, :, None]
        pixels = rng.uniform(110, 140, 3) + wave + rng.normal(0, 8, (16, 16, 3))
        Path(folder, label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"{folder}/{label}/{number}.png")


@pytest.fixture
def fit(streamda, backbone_path, monkeypatch, rng):
    monkeypatch.setattr(loading, "DEFAULT", loading.Choice(str(backbone_path)))
    monkeypatch.setattr(loading, "SMALL", loading.Choice(trainable_backbone("small.onnx")))
    monkeypatch.setattr(fitting, "TEST_STEPS", 60)
    monkeypatch.setattr(training, "TEST_STEPS", 20)
    monkeypatch.setattr(training, "STEPS", 20)
    for camera in ("gate", "yard"):
        write_stripes(camera, 30, rng)
    return lambda *more, output="model.sda": streamda("fit", "gate", "yard", *more, "-o", output)


@pytest.fixture
def jobs(monkeypatch):
    """What is sent to be trained, when the test prefers training."""
    seen, run = [], training.run
    monkeypatch.setattr(fitting, "choose", lambda *_, **__: "trained")
    monkeypatch.setattr(training, "run", lambda job, report: seen.append(job) or run(job, report))
    return seen


def scores(outcome):
    assert not outcome.status, outcome.err
    return map(float, re.search(r"trained (\S+)%, .*frozen (\S+)%", outcome.out).groups())


def test_a_trained_backbone_travels_in_the_model_and_runs_without_torch(fit, jobs, streamda, rng):
    Path("gate/down/1.png").write_bytes(b"")
    outcome = fit()
    trained, frozen = scores(outcome)
    assert trained > 90 and frozen < 80 and "1 held-out camera" in outcome.out
    assert "skipped down/1.png" in outcome.out

    Path("small.onnx").unlink()
    write_stripes("lobby", 20, rng)
    program = "import sys; sys.modules['torch'] = None; from streamda.cli.main import main; main()"
    command = sys.executable, "-c", program, "replay", "model.sda", "lobby", "--json"
    (lobby,) = json.loads(subprocess.check_output(command))["streams"]
    assert lobby["adapted_accuracy"] >= 0.95

    assert not streamda("embed", "lobby", "--model", "model.sda", "-o", "lobby.npz").status
    written, model = np.load("lobby.npz"), SourceModel.load("model.sda")
    assert (model.predict(written["features"]) == written["labels"]).mean() >= 0.95


def test_the_frozen_backbone_stays_where_it_tests_better(fit, streamda, monkeypatch, rng):
    corner = [make_node("Conv", ["x", "a"], ["maps"], strides=[16, 16])]
    write_model("corner.onnx", corner, ["batch", 3, 16, 16], {"a": rng.normal(0, 1, (32, 3, 1, 1))})
    monkeypatch.setattr(loading, "SMALL", loading.Choice("corner.onnx"))
    for number in range(80):
        label = ("busy", "free")[number % 2]
        frame = Image.fromarray(rng.integers(100, 150, (16, 16, 3), np.uint8))
        frame.paste(picture(label, rng, (8, 8)), (4, 4))
        Path("lot", label).mkdir(parents=True, exist_ok=True)
        frame.save(f"lot/{label}/{number}.png")

    outcome = streamda("fit", "lot", "-o", "model.sda")
    streamda("fit", "lot", "--no-train", "-o", "frozen.sda")

    trained, frozen = scores(outcome)
    assert frozen > trained and "simulated faults" in outcome.out
    assert "chose the frozen" in outcome.out
    assert SourceModel.load("model.sda").fingerprint == SourceModel.load("frozen.sda").fingerprint


@pytest.mark.parametrize(
    ("right", "same_camera", "choice"),
    [
        ({"trained": 90, "untrained": 80, "frozen": 85}, True, "trained"),
        ({"trained": 90, "untrained": 80, "frozen": 95}, True, "frozen"),
        ({"trained": 83, "untrained": 80, "frozen": 70}, True, "untrained"),
        ({"trained": 83, "untrained": 80, "frozen": 70}, False, "trained"),
        ({"trained": 100, "untrained": 100, "frozen": 100}, False, "frozen"),
        ({"trained": 83, "untrained": 80, "frozen": 81}, True, "frozen"),
        ({"trained": 83, "frozen": 80}, True, "frozen"),
    ],
)
def test_training_must_clearly_win_and_the_worst_is_never_chosen(right, same_camera, choice):
    """Three more right answers in a hundred are 1.7 standard errors."""
    credit = {name: (np.arange(100) < count) / 100 for name, count in right.items()}
    assert fitting.choose(credit, same_camera) == choice


def test_a_few_pictures_are_no_reason_to_prefer_the_untrained_backbone():
    right = {"trained": 12, "untrained": 12, "frozen": 11}
    credit = {name: (np.arange(13) < count) / 13 for name, count in right.items()}
    assert fitting.choose(credit, same_camera=True) == "frozen"


def test_a_tiny_camera_is_not_the_whole_test(fit, streamda, rng):
    write_stripes("tiny", 2, rng)
    assert "simulated faults" in streamda("fit", "gate", "tiny", "-o", "model.sda").out


def test_a_source_that_is_too_small_says_that_it_ignores_unlabelled_pictures(fit, streamda, rng):
    write_stripes("tiny", 10, rng)
    assert "not used" in streamda("fit", "tiny", "--unlabelled", "gate", "-o", "model.sda").out


def test_a_folder_whose_name_is_not_utf_8_does_not_cost_the_trained_model(fit, jobs):
    Path("caf\udce9").symlink_to("yard")
    assert not fit("caf\udce9").status
    assert SourceModel.load("model.sda").pictures.folders[-1].endswith("caf?")


def test_a_seed_repeats_a_fit(fit, jobs):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        fit("--seed", seed, output=name)
    a, b, c = (SourceModel.load(name).fingerprint for name in "abc")
    assert a == b != c


def test_the_test_never_trains_on_the_camera_that_it_scores(fit, jobs):
    fit()
    assert [len(job.examples.inputs) for job in jobs] == [30, 60]


def test_every_folder_after_unlabelled_is_a_camera_whose_labels_are_not_read(fit, jobs, rng):
    write_stripes("north", 6, rng)
    write_stripes("south", 4, rng)

    assert not fit("--unlabelled", "north", "south").status

    assert np.bincount(jobs[-1].examples.domains).tolist() == [60, 6, 4]
    assert (jobs[-1].examples.labels[60:] == -1).all()
    assert "neither a folder" in fit("--unlabelled", "nort").err
    assert "no backbone is trained" in fit("--no-train", "--unlabelled", "north").err


@pytest.mark.parametrize("batch", ["batch", 1])
def test_your_own_backbone_is_trained_only_if_you_say_so(fit, jobs, batch):
    own = trainable_backbone("own.onnx", batch, seed=1)
    assert not fit("--backbone", own).status and not jobs

    trained, frozen = scores(fit("--backbone", own, "--train"))

    assert trained >= frozen and SourceModel.load("model.sda").backbone


def test_a_backbone_that_cannot_be_trained_is_refused_with_the_way_out(fit, backbone_path):
    error = fit("--backbone", backbone_path, "--train").err
    assert "AveragePool" in error and "--no-train" in error


def test_without_torch_the_message_says_what_to_install(fit, monkeypatch):
    monkeypatch.setattr(training, "torch_installed", lambda: False)
    assert re.search(r"install .*torch.*--no-train", fit().err)
    assert not fit("--no-train").status


def test_training_gives_way_to_other_processes(fit, jobs, monkeypatch):
    monkeypatch.setattr(os, "nice", jobs.append)
    fit()
    assert jobs[0] > 0


@pytest.mark.parametrize(
    ("step", "trouble"),
    [
        ("torch.optim.lr_scheduler.LambdaLR.step", KeyboardInterrupt()),
        ("os.fsync", OSError(errno.ENOSPC, "No space left on device")),
    ],
)
def test_ctrl_c_or_a_full_disk_leaves_the_earlier_model(fit, monkeypatch, step, trouble):
    def fail(*_):
        raise trouble

    fit("--no-train")
    earlier, files = Path("model.sda").read_bytes(), set(Path().iterdir())
    monkeypatch.setattr(step, fail)

    assert fit().status
    assert Path("model.sda").read_bytes() == earlier and set(Path().iterdir()) == files


def test_a_cluster_trains_for_a_machine_without_torch(fit, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(training, "torch_installed", lambda: False)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        trained, _ = scores(fit("--dask", cluster.scheduler_address))
    assert trained > 90


def test_a_refit_finds_the_source_pictures_again_or_says_which_are_missing(fit, jobs):
    fit()
    model = SourceModel.load("model.sda")
    start = training.starting_backbone(model)
    Path("yard").rename("moved")

    with pytest.raises(ValueError, match="yard is not on this machine"):
        samples.source_pictures(model, ClassList(model.classes.tolist()), start)
    source = samples.source_pictures(
        model, ClassList(model.classes.tolist()), start, [Path("gate"), Path("moved")]
    )
    fleet = samples.Pictures(source.pixels[:3], ["across", None, None], ["lobby"] * 3)
    new = training.train_model(start, source, fleet, training.Training(), model)

    assert (new.rows, new.pictures) == (61, model.pictures)
    assert new.extractor != model.extractor


def test_a_sample_of_a_video_is_bounded_and_keeps_each_region_with_its_label(
    streamda, backbone, monkeypatch, rng
):
    from streamda.files.reader import Layout
    from streamda.pictures.embedding import Sampling
    from streamda.pictures.recordings import read_pictures

    labels = rng.choice(["busy", "free"], (12, 2))
    tiled = [tile([picture(label, rng) for label in pair], 2) for pair in labels]
    video = write_video(Path("gate.mp4"), [frame for frame, _ in tiled])
    sampling = Sampling(regions=dict(zip("ab", map(tuple, tiled[0][1]), strict=True)))
    rows = samples.rows_of(
        read_pictures(video, backbone, sampling, Layout()), labels.flat, sampling
    )
    monkeypatch.setattr(samples, "SAMPLE_PICTURES", 10)

    sample = samples.read_sample(rows, backbone)

    red = sample.pixels[..., 0].mean((1, 2)) > 130
    assert len(red) == 10 and np.where(red, "busy", "free").tolist() == sample.labels


def test_each_setting_trains_another_backbone_on_unlabelled_pictures(fit, jobs, rng):
    write_stripes("lane", 16, rng)
    backbones = set()
    for setting in ("closed", "partial", "open"):
        outcome = fit("--unlabelled", "lane", "--setting", setting)
        assert not outcome.status, outcome.err
        model = SourceModel.load("model.sda")
        assert model.classes.tolist() == ["across", "down"]
        backbones.add(model.backbone)
    assert len(backbones) == 3


def test_a_backbone_that_is_trained_on_thermal_frames_keeps_their_range(fit, jobs):
    for file in list(Path().glob("*/*/*.png")):
        Image.fromarray(7900 + np.uint16(Image.open(file).convert("L"))).save(file)

    trained, _ = scores(fit())

    model = SourceModel.load("model.sda")
    assert trained > 90 and np.ptp(jobs[-1].examples.inputs) > 100
    assert re.search(r"range=79\S+", model.extractor)[0] in model.pictures.start


def test_fit_folders_gives_the_commands_model(fit, jobs):
    fit()
    model = fit_folders([Path("gate"), Path("yard")], loading.Choice(), Progress(), train=True)
    assert model.fingerprint == SourceModel.load("model.sda").fingerprint
