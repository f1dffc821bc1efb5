"""Grouping, naming and the first training, through the commands and without a daemon."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from harness.projects import store_crops
from streamda import SourceModel
from streamda.project.cameras import Cameras
from streamda.project.folder import Project
from streamda.project.grouping import CARDS, GROUPS, halves, questions
from streamda.project.groups import Groups
from streamda.project.labels import Labels


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    project.cameras_file.write_text("[cameras.gate]\nsource = '.'\n")
    return project


@pytest.fixture
def labels(project):
    return Labels(project)


def blobs(rng, centres, each=40):
    truth = np.repeat(np.arange(len(centres)), each)
    return (np.array(centres)[truth] + rng.normal(size=(len(truth), 16))).astype("f4"), truth


def test_the_first_groups_are_pure_disjoint_and_cover_every_class(rng):
    vectors, truth = blobs(rng, 8 * np.eye(GROUPS, 16))
    found = questions(vectors, np.zeros_like(truth), np.full(len(truth), -1))
    assert sorted(tuple(set(truth[each.members])) for each in found) == [(0,), (1,), (2,), (3,)]
    assert min(len(each.members) for each in found) > 5


def test_a_class_is_one_group_across_cameras_that_differ_far_more_than_classes(rng):
    vectors, truth = blobs(rng, 8 * np.eye(2, 16))
    cameras = np.arange(len(truth)) % 2
    vectors[:, 5] += 30 * cameras
    first = questions(vectors, cameras, np.full(len(truth), -1))[0].members
    assert len(set(truth[first])) == 1 and len(set(cameras[first])) == 2


def test_questions_go_to_doubtful_crops_and_never_to_named_ones(rng):
    ends = 8 * np.eye(2, 16)
    vectors, truth = blobs(rng, [*ends, ends.mean(0)])
    classes = np.where((truth < 2) & (np.arange(len(truth)) % 2 == 0), truth, -1)
    found = questions(vectors, np.zeros_like(truth), classes)
    asked = np.concatenate([each.members for each in found])
    assert [len(each.members) for each in found[GROUPS:]] == [1] * CARDS
    assert len(set(asked)) == len(asked) and (classes[asked] < 0).all()
    assert np.mean(truth[asked] == 2) > 0.8


@pytest.mark.parametrize("count", [1, 2, 30])
def test_equal_crops_are_grouped_and_split_without_a_failure(count):
    vectors, none = np.ones((count, 4), "f4"), np.full(count, -1)
    assert len(questions(vectors, none, none, known=np.ones(count, bool))[0].members) >= 1
    assert count == 1 or min(map(len, halves(vectors))) >= 1


def test_a_single_crop_of_a_class_that_the_model_never_saw_comes_first(project, labels):
    labels.name([*store_crops(project, "gate", ["car", "free"] * 30)][:20:2], "car")
    later = store_crops(project, "gate", ["car", "free", "cones"], datetime(2099, 1, 1, tzinfo=UTC))
    groups = Groups(project, labels)
    assert not any(group.is_new for group in groups.ask())
    given = labels.given()
    project.model.touch()
    labels.given = lambda _: given  # which would now ask the daemon
    assert [[later[ref] for ref in x.refs] for x in groups.ask() if x.is_new] == [["cones"]]


def test_only_crops_of_present_regions_are_grouped_and_a_damaged_one_is_left_out(project, labels):
    project.cameras_file.write_text("[cameras.gate]\nsource = '.'\nregions.'é_1' = [0, 0, 1, 1]")
    store_crops(project, "gate", ["car"] * 3, region="frame")
    store_crops(project, "gate", ["car"] * 3, region="removed")
    damaged, *good = store_crops(project, "gate", ["car"] * 3, region="é_1")
    (project.crops / damaged).write_bytes(b"\xff\xd8")
    assert {ref for group in Groups(project, labels).ask() for ref in group.refs} == set(good)


def test_a_renamed_region_keeps_its_names_and_its_waiting_crops(project, labels):
    pytest.importorskip("tomlkit", reason="needs the watch extra")
    Cameras(project).set_region("gate", "a/b", (0, 0, 1, 1))
    named, *waiting = store_crops(project, "gate", ["car"] * 4, region="a/b")
    labels.name([named], "car")
    Cameras(project).set_region("gate", "door", (0, 0, 1, 1), was="a/b")
    assert sum(len(group.refs) for group in Groups(project, labels).ask()) == len(waiting)
    assert labels.given() == {named: "car"}


def test_a_name_that_the_first_model_has_learned_is_not_seemingly_withdrawn(project, labels):
    labels.name(refs := list(store_crops(project, "gate", ["car"])), "car")
    project.model.touch()
    with pytest.raises(ValueError, match=r"delete model\.sda"):
        labels.withdraw(refs)
    project.model.unlink()
    labels.withdraw(refs)
    assert not labels.given()


def test_commands_lead_from_groups_to_a_model_that_fit_makes_too(project, streamda):
    pytest.importorskip("av", reason="needs the watch extra")
    truth = store_crops(project, "gate", ["car", "free"] * 30)
    state = {Path(ref).name: each for ref, each in truth.items()}
    assert "two classes" in streamda("project", "train", project.root).err
    for _ in range(2):
        listed = streamda("project", "groups", project.root).out.splitlines()
        for group in (Path(line.partition(": ")[0]) for line in listed):
            ((name, _),) = Counter(state[x.resolve().name] for x in group.iterdir()).most_common(1)
            for stray in (x for x in list(group.iterdir()) if state[x.resolve().name] != name):
                stray.unlink()
            assert not streamda("project", "name", project.root, name, group).status
    assert all(state[file.name] == file.parent.name for file in project.labelled.glob("*/*/*"))
    assert len(list(project.crops.rglob("*.jpg"))) == 60

    project.models.mkdir(exist_ok=True)
    (project.models / "next.sda").touch()  # as if an earlier first model had been deleted
    assert "Trained on" in streamda("project", "train", project.root).out
    assert not list(project.models.glob("*.sda"))
    assert "already" in streamda("project", "train", project.root).err
    streamda("fit", project.labelled / "gate", "--backbone", "builtin", "-o", "again.sda")
    first, again = SourceModel.load(project.model), SourceModel.load("again.sda")
    assert first.accuracy > 0.95 and first.extractor.startswith("builtin")
    np.testing.assert_allclose(first.class_means, again.class_means, atol=1e-5)


def test_a_mixed_group_splits_into_its_classes(project, labels):
    truth = store_crops(project, "gate", ["cones", "free"] * 5)
    parts = Groups(project, labels).split(list(truth))
    assert sorted([truth[x] for x in part.refs] for part in parts) == [["cones"] * 5, ["free"] * 5]


def test_names_can_be_changed_merged_and_taken_back_and_outlast_their_crops(project, labels):
    a, b, c = store_crops(project, "gate", ["car"] * 3)
    labels.name([a, b], "Car")
    assert labels.name([c], " car ") == "Car"
    labels.name([b], "<van> & é")
    (project.crops / b).unlink()
    assert labels.given() == {a: "Car", b: "<van> & é", c: "Car"}
    labels.rename("<van> & é", "Car")
    labels.withdraw([a])
    assert labels.given() == {b: "Car", c: "Car"} and labels.classes() == {"Car": 2}
    labels.rename("Car", "car")
    assert labels.classes() == {"car": 2}


@pytest.mark.parametrize("name", ["", "..", "../x", "/tmp/x", ".hidden", "a\0b", "x" * 300])
def test_a_name_that_is_no_plain_folder_is_refused(project, labels, name):
    with pytest.raises(ValueError, match="cannot name a folder"):
        labels.name(list(store_crops(project, "gate", ["car"])), name)
    assert not project.labelled.exists()


def test_no_ref_leads_out_of_the_crops(project, labels, tmp_path):
    (ref,) = store_crops(project, "gate", ["car"])
    (project.crops / ref).rename(outside := tmp_path / "outside.jpg")
    (project.crops / ref).symlink_to(outside)
    for each in (ref, "../../outside.jpg", str(outside)):
        with pytest.raises(ValueError, match="there is no crop"):
            labels.name([each], "car")
