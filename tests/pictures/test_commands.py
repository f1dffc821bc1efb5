"""`embed`, and pictures in `fit` and `replay`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from harness.daemons import running_daemon
from harness.pictures import (
    WIDTH,
    picture,
    pooling_nodes,
    tile,
    tiny_backbone,
    write_folder,
    write_model,
    write_video,
)
from streamda import SourceModel


@pytest.fixture
def photos(tmp_path, rng):
    return write_folder(tmp_path / "photos", 60, rng)


@pytest.fixture
def fitted(streamda, photos, backbone_path):
    assert not streamda("fit", "photos", "--backbone", backbone_path, "-o", "model.sda").status
    return "model.sda"


def replayed(streamda, *arguments):
    outcome = streamda("replay", *arguments, "--json")
    assert not outcome.status, outcome.err
    return json.loads(outcome.out)["streams"]


def test_embed_keeps_order_refs_and_labels_and_names_what_it_left_out(
    streamda, photos, backbone_path
):
    Path("photos/notes.txt").touch()
    Path("photos", photos[7]).write_bytes(b"")
    command = "embed", "photos", "--backbone", backbone_path, "-o", "photos.npz"

    first, second = streamda(*command), streamda(*command)

    assert f"skipped {photos.pop(7)}" in first.out and "notes.txt" in first.out
    assert "rows from the cache: 59" in second.out
    assert Path("photos.npz").stat().st_mode & 0o777 == 0o600
    written = np.load("photos.npz")
    assert written["refs"].tolist() == photos
    assert written["labels"].tolist() == [ref.partition("/")[0] for ref in photos]


def test_a_folder_and_its_embedded_file_give_the_same_model(streamda, fitted, backbone_path):
    streamda("embed", "photos", "--backbone", backbone_path, "-o", "photos.npz")
    streamda("fit", "photos.npz", "-o", "again.sda")

    assert SourceModel.load("again.sda").fingerprint == SourceModel.load(fitted).fingerprint


def test_replay_finds_the_backbone_and_the_class_folders_by_itself(streamda, fitted, rng):
    write_folder(Path("gate.2/monday"), 20, rng)
    Path("yard/2024-01-01").mkdir(parents=True)
    picture("busy", rng).save("yard/2024-01-01/a.jpg")

    gate, yard = replayed(streamda, fitted, "gate.2", "yard")

    assert (gate["name"], gate["labelled_rows"], gate["adapted_accuracy"]) == ("gate.2", 20, 1)
    assert (yard["rows"], yard["labelled_rows"]) == (1, 0)


def test_a_video_is_replayed_with_its_cameras_regions_and_the_labels_beside_it(
    streamda, fitted, rng
):
    frames = [tile([picture("busy", rng), picture("free", rng)], 2)[0] for _ in range(30)]
    write_video(Path("gate.mp4"), frames)
    Path("cameras.toml").write_text(
        '[cameras.gate]\nsource = "-"\nrate = 2\nregions = {a = [0, 0, 0.5, 1], b = [0.5, 0, 1, 1]}'
    )
    Path("gate.labels.txt").write_text("busy\nfree\n" * 6)

    (gate,) = replayed(streamda, fitted, "gate.mp4", "--regions", "cameras.toml")

    assert (gate["rows"], gate["adapted_accuracy"]) == (12, 1)
    assert "12 labels, but the video gave 30 rows" in streamda("replay", fitted, "gate.mp4").err


def test_folders_that_may_be_cameras_are_not_taken_for_classes(streamda, backbone_path, rng):
    for camera in "north", "south":
        write_folder(Path("site", camera), 30, rng)
    command = "fit", "site", "--backbone", backbone_path, "-o", "model.sda"

    assert "north, south, or those within them, busy, free" in streamda(*command).err
    assert "held-out groups" in streamda(*command, "--labels", 2).out
    assert SourceModel.load("model.sda").classes.tolist() == ["busy", "free"]
    assert "site/north, site/south as one stream" in str(replayed(streamda, "model.sda", "site"))


def test_numbered_folders_and_a_videos_numbers_take_their_names_from_classes(streamda, fitted, rng):
    Path("photos/free").rename("photos/0")
    Path("photos/busy").rename("photos/1")
    write_video(Path("gate.mp4"), [picture("busy", rng) for _ in range(3)])
    Path("gate.labels.txt").write_text("1\n" * 3)

    streams = replayed(streamda, fitted, "photos", "gate.mp4", "--classes", "free,busy")

    assert [(x["labelled_rows"], x["adapted_accuracy"]) for x in streams] == [(60, 1), (3, 1)]


def test_a_depth_leaves_a_video_its_labels_unless_it_is_0(streamda, fitted, rng):
    write_video(Path("gate.mp4"), [picture("busy", rng) for _ in range(3)])
    Path("gate.labels.txt").write_text("busy\n" * 3)

    for depth, labelled in (1, [60, 3]), (0, [0, 0]):
        streams = replayed(streamda, fitted, "photos", "gate.mp4", "--labels", depth)
        assert [stream["labelled_rows"] for stream in streams] == labelled


def test_class_folders_may_be_named_by_fractions(streamda, photos, backbone_path, rng):
    Path("photos/free").rename("photos/0.25")
    Path("photos/busy").rename("photos/1.0")
    Path("yard/1.0").mkdir(parents=True)
    picture("busy", rng).save("yard/1.0/a.jpg")
    streamda("embed", "photos", "--backbone", backbone_path, "-o", "photos.npz")

    streamda("fit", "photos.npz", "yard", "--backbone", backbone_path, "-o", "model.sda")

    assert SourceModel.load("model.sda").classes.tolist() == ["0.25", "1"]
    streams = replayed(streamda, "model.sda", "photos", "yard")
    assert [(x["labelled_rows"], x["adapted_accuracy"]) for x in streams] == [(60, 1), (1, 1)]


def test_an_option_that_no_input_can_use_is_pointed_out(streamda, fitted, backbone_path):
    streamda("embed", "photos", "--model", fitted, "-o", "photos.npz")
    for command, unused in [
        (f"fit photos --backbone {backbone_path} -o new.sda", "--groups camera"),
        (f"fit photos --backbone {backbone_path} -o new.sda", "--seed 1"),
        ("embed photos --model model.sda -o new.npz", "--rate 2"),
        ("replay model.sda photos", "--ignore label"),
        ("replay model.sda photos.npz", "--no-header"),
        ("replay model.sda photos.npz", "--regions cameras.toml"),
    ]:
        outcome = streamda(*command.split(), *unused.split())
        assert outcome.status == 0 and f"{unused.split()[0]} has no effect" in outcome.err


def test_a_folder_that_may_not_be_read_is_named(streamda, photos, backbone_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path == "photos/busy":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)

    outcome = streamda("embed", "photos", "--backbone", backbone_path, "-o", "photos.npz")

    assert "skipped photos/busy: Permission denied" in outcome.out


def test_other_preprocessing_or_another_backbone_is_refused_everywhere(
    streamda, fitted, backbone_path
):
    streamda("embed", "photos", "--backbone", backbone_path, "--pixels", "unit", "-o", "unit.npz")
    other = tiny_backbone(Path("other.onnx"), 1)

    with running_daemon(Path(fitted).resolve()) as daemon:
        outcomes = [
            streamda("replay", fitted, "unit.npz"),
            streamda("replay", fitted, "photos", "--backbone", other),
            streamda("fit", "photos", "unit.npz", "--backbone", backbone_path, "-o", "new.sda"),
            streamda("send", "unit.npz", "--stream", "gate", "--to", daemon.endpoint),
        ]

    for outcome in outcomes:
        assert outcome.status == 1 and SourceModel.load(fitted).extractor in outcome.err


def test_a_whole_classifier_is_cut_and_keeps_its_answers(streamda, photos, rng):
    weights = rng.normal(size=(WIDTH, 2))
    weights[:16, 0] += 1  # red is busy
    nodes = [make_node("MatMul", ["vectors", "w"], ["y"]), make_node("Softmax", ["y"], ["p"])]
    write_model(Path("mine.onnx"), [*pooling_nodes(), *nodes], [1, 3, 16, 16], {"w": weights})

    assert not streamda("fit", "photos", "--classifier", "mine.onnx", "-o", "model.sda").status

    rows = rng.normal(size=(500, WIDTH))
    model = SourceModel.load("model.sda")
    assert np.array_equal(model.predict_proba(rows).argmax(1), (rows @ weights).argmax(1))
    (gate,) = replayed(streamda, "model.sda", "photos")
    assert gate["frozen_balanced_accuracy"] == pytest.approx(model.accuracy)


def test_fit_says_how_pictures_get_labels(streamda, photos, backbone_path):
    outcome = streamda("fit", "photos/busy", "--backbone", backbone_path, "-o", "model.sda")

    assert "a folder for each class" in outcome.err


def test_embed_overwrites_only_its_own_files(streamda, photos, backbone_path):
    np.savez("mine.npz", features=np.eye(3))

    assert streamda("embed", "photos", "--backbone", backbone_path, "-o", "mine.npz").status == 1
    assert np.load("mine.npz")["features"].shape == (3, 3)
