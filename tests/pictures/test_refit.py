"""`refit --pictures`: the next backbone, and the labels that judge it."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness.daemons import running_daemon
from harness.pictures import COLOURS, picture, tiny_backbone, trainable_backbone, write_folder
from streamda import Client, SourceModel
from streamda.client.records import KeptPicture
from streamda.fleet.backbone import Example, trained_refit
from streamda.pictures import training
from streamda.pictures.backbone.loading import Choice, backbone_for, open_backbone
from streamda.pictures.refs import PictureFolder
from streamda.records.classes import ClassList
from streamda.refitting.pool import pooled

OTHER = {"busy": "free", "free": "busy"}


@pytest.fixture
def judge(tmp_path, rng):
    """Judges a model against a trainer that gives a perfect one, and notes what it is shown."""
    backbone = open_backbone(Choice(str(tiny_backbone(tmp_path / "tiny.onnx"))))
    labels = list(COLOURS) * 20
    rows = backbone.embed([backbone.resize(picture(label, rng)) for label in labels])
    perfect = SourceModel.fit(rows, labels, extractor=str(backbone.extractor))

    def example(camera, number, was_right, mislabelled=False, **facts):
        label = labels[number % 2]
        pixels = backbone.resize(picture(OTHER[label] if mislabelled else label, rng))
        return Example(camera, pixels, label, 1.0 + number, was_right=was_right, **facts)

    def judge(examples, old=perfect):
        judge.shown = []

        def train(fleet, title):
            judge.shown.append({each.tobytes() for each in fleet.pixels})
            return perfect

        return trained_refit(old, ClassList(old.classes.tolist()), examples, train)[:2]

    judge.example = example
    return judge


def test_each_label_is_scored_by_a_trial_that_saw_neither_it_nor_any_of_a_held_out_camera(judge):
    labelled = [judge.example(name, n, was_right=False) for name in "abcd" for n in range(10)]
    others = [Example(name, judge.example(name, 0, False).pixels) for name in "abcde"]

    new, judgement = judge(labelled + others)

    def trials(each):
        return [each.pixels.tobytes() in shown for shown in judge.shown[:2]]

    assert len(judge.shown[2]) == 45
    assert all(sum(trials(each)) == 1 for each in labelled)
    assert [trials(each) for each in labelled + others if each.camera == "b"] == [[0, 1]] * 11
    assert [trials(each)[0] for each in labelled[:10]] == [False] * 5 + [True] * 5
    on_labels, on_cameras = (judgement.scores[f"held-out {x}"] for x in ("labels", "cameras"))
    assert (on_labels.rows, on_cameras.rows) == (40, 20)
    assert (on_labels.old, on_labels.new) == pytest.approx((0, 1))
    assert new.refit_verdict.verdict == "better"

    # The model that these labels have trained is not judged on them again.
    assert judge(labelled + others, old=new)[1].verdict == "unproven"
    later = [judge.example("a", n, was_right=True) for n in range(10, 30)]
    _, judgement = judge(labelled + later, old=new)
    assert (judgement.scores["held-out labels"].rows, judgement.verdict) == (20, "not better")


def test_a_gain_on_hard_rows_does_not_outweigh_a_loss_on_ordinary_ones(judge):
    hard = [judge.example("a", n, was_right=False, chosen=True) for n in range(30)]
    drawn = [judge.example("a", n, was_right=True, mislabelled=True) for n in range(4)]

    assert judge(hard)[1].verdict == "better"
    _, judgement = judge(hard + drawn)
    assert judgement.verdict == "not better" and "not chosen as hard" in judgement.reason


def test_a_picture_that_replaced_the_labelled_one_is_not_taken_for_it(tmp_path, rng):
    picture("busy", rng).save(tmp_path / "latest.png")
    os.utime(tmp_path / "latest.png", (100, 100))
    row = KeptPicture("", "latest.png", 101, "taught", True, "busy", True, ref_reused=True)

    assert PictureFolder(tmp_path).read_kept("gate", row)
    assert PictureFolder(tmp_path).read_kept("gate", row._replace(time=99)) is None


def test_a_nightly_refit_learns_odd_cameras_and_rolls_out_only_when_allowed_and_proven(
    streamda, rng, monkeypatch
):
    """The cameras see one class in a colour that the source never shows."""
    pytest.importorskip("torch", reason="needs the pictures extra")
    monkeypatch.setattr(training, "STEPS", 10)
    write_folder(Path("source"), 60, rng)
    backbone = trainable_backbone(Path("small.onnx"))
    assert not streamda("fit", "source", "--backbone", backbone, "--train", "-o", "old.sda").status
    old = SourceModel.load("old.sda")

    def answers(model, pictures):
        backbone = backbone_for(model.extractor, carried=model.backbone)
        rows = backbone.embed(list(map(backbone.resize, pictures)))
        return rows, model.predict(rows).tolist()

    def green():
        return Image.fromarray(np.roll(picture("busy", rng), 1, axis=2))

    odd = OTHER[answers(old, [green()])[1][0]]
    truth = [odd, OTHER[odd]] * 12

    def frames():
        return [green() if label == odd else picture(label, rng) for label in truth]

    with (
        running_daemon(Path("old.sda")) as daemon,
        Client(daemon.endpoint, 60, extractor=old.extractor) as client,
    ):
        to = "--pictures", "crops", "--to", daemon.endpoint, "--timeout", 60
        nightly = "refit", "-o", "new.sda", "--roll-out", *to
        refs = [f"{number:02}.png" for number in range(len(truth))]
        for camera in "gate", "yard":
            Path("crops", camera).mkdir(parents=True)
            for ref, each in zip(refs, pictures := frames(), strict=True):
                each.save(f"crops/{camera}/{ref}")
            client.predict(camera, answers(old, pictures)[0], refs=refs)
        client.sync()
        said = streamda(*nightly).out
        assert "is unproven" in said and "No daemon was changed" in said
        said = streamda(*nightly, "--new-labels", 20).out
        assert "Nothing to do" in said and "is better" not in said

        for camera in "gate", "yard":
            client.label(camera, dict(zip(refs[:15], truth, strict=False)))
        Path("crops/gate/03.png").unlink()
        Path("source").rename("moved")
        assert "source is not on this machine" in streamda(*nightly).err
        said = streamda("refit", "moved", "-o", "other.sda", *to).out
        assert "is better" in said and "1 label(s) have no readable picture, such as 03" in said
        rerun = "refit", "-o", "other.sda", "--new-labels", 20, *to
        assert "Nothing to do" in streamda(*rerun).out
        assert client.status()["daemon"]["fingerprint"] == old.fingerprint

        said = streamda(*nightly, "moved", "--new-labels", 20).out
        new = SourceModel.load("new.sda")
        assert "Rolled out" in said
        assert client.status()["daemon"]["fingerprint"] == new.fingerprint
        assert "is better" not in streamda(*rerun).out
        assert new.fingerprint == SourceModel.load("other.sda").fingerprint
        assert [len(client.labels(camera)) for camera in ("gate", "yard")] == [15, 15]
    assert answers(new, unseen := frames())[1] == truth != answers(old, unseen)[1]
    # A later refit on vectors starts from the source's rows, so a camera can still be forgotten.
    start = pooled(new, [], ClassList(new.classes.tolist()))
    assert (len(start.rows), len(new.sample)) == (old.rows, old.rows + 29)
    assert new.predict(start.rows).tolist() == new.classes[start.labels].tolist()


def test_refit_says_what_it_needs_and_what_it_leaves_out(streamda, rng, monkeypatch):
    """The user's own backbone is served frozen, and this account's cache has no note of it."""
    pytest.importorskip("torch", reason="needs the pictures extra")
    monkeypatch.setattr(training, "STEPS", 5)
    monkeypatch.setattr(training, "TEST_STEPS", 5)
    write_folder(Path("source"), 10, rng)
    backbone = trainable_backbone(Path("small.onnx"))
    assert not streamda("fit", "source", "--backbone", backbone, "--train", "-o", "old.sda").status
    old = SourceModel.load("old.sda")
    monkeypatch.setenv("STREAMDA_CACHE", str(Path("other").absolute()))
    refs = ["good.png", "unknown.png", "labelled.png", "unlabelled.png"]
    Path("crops").mkdir()
    for ref in refs[:2]:
        picture("busy", rng).save(f"crops/{ref}")
    for ref in refs[2:]:
        Path("crops", ref).write_text("damaged")

    with (
        running_daemon(Path("old.sda"), "--setting", "open") as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        client.predict("gate", old.restore_units(np.resize(old.sample, (4, old.width))), refs=refs)
        client.sync()
        client.label("gate", dict(zip(refs, ["busy", "unknown", "busy"], strict=False)))
        refit = "refit", "--pictures", "crops", "-o", "new.sda", "--to", daemon.endpoint
        refit += "--timeout", 60
        assert "name that file with --backbone" in streamda(*refit).err
        said = streamda(*refit, "--backbone", backbone).out
        assert "Wrote new.sda" in said and "1 camera(s) and 1 of their labels" in said
        assert all(f"Skipped {Path('crops', ref).resolve()}: " in said for ref in refs[2:])

        monkeypatch.setattr(training, "torch_installed", lambda: False)
        problem = streamda(*refit).err  # before it looks for the backbone, or reads a picture
        assert "needs torch" in problem and "--no-train" not in problem


def test_a_backbone_learns_an_added_class_beside_a_renamed_one_and_going_back_keeps_its_labels(
    streamda, rng, monkeypatch
):
    pytest.importorskip("torch", reason="needs the pictures extra")
    monkeypatch.setattr(training, "STEPS", 5)
    monkeypatch.setattr(training, "TEST_STEPS", 5)
    write_folder(Path("source"), 10, rng)
    file = trainable_backbone(Path("small.onnx"))
    assert not streamda("fit", "source", "--backbone", file, "--train", "-o", "old.sda").status
    old = SourceModel.load("old.sda")
    backbone, truth = backbone_for(old.extractor), ["taken", "free", "green"] * 12
    frames = [picture("free" if label == "free" else "busy", rng) for label in truth]
    frames[2::3] = [Image.fromarray(np.roll(each, 1, axis=2)) for each in frames[2::3]]
    refs = [f"{number:02}.png" for number in range(len(truth))]
    Path("crops").mkdir()
    for ref, frame in zip(refs, frames, strict=True):
        frame.save(f"crops/{ref}")

    with (
        running_daemon(Path("old.sda")) as daemon,
        Client(daemon.endpoint, 60, extractor=old.extractor) as client,
    ):
        to = "--pictures", "crops", "--to", daemon.endpoint, "--timeout", 60
        client.change_classes("rename", ["busy", "taken"])
        client.change_classes("add", ["green"])
        rows = backbone.embed(list(map(backbone.resize, frames)))
        client.teach("gate", rows[:33], truth[:33], refs[:33])
        status, said, problem = streamda("refit", "-o", "new.sda", "--roll-out", *to)
        assert not status, problem
        assert "new 100.0%  on     11: the added classes" in said and "Rolled out" in said
        new = SourceModel.load("new.sda")
        trained = backbone_for(new.extractor, carried=new.backbone)
        assert (
            new.predict(trained.embed(list(map(trained.resize, frames[33:])))).tolist()
            == truth[33:]
        )

        assert "Gone back" in streamda("rollout", "--back", *to[2:]).out
        assert client.labelled("gate").labels == truth[:33]
