"""Classes that are added, renamed and merged in running daemons."""

import io

import numpy as np
import pytest

from harness.daemons import running_daemon
from harness.local_daemon import LocalDaemon
from streamda import Adapter, Client, SourceModel
from streamda.client.transfers import move
from streamda.records.classes import ClassList


def names(client):
    return [each.name for each in client.classes()]


def test_changes_show_at_once_outlast_a_kill_and_edit_no_label(
    model, model_path, shifted, tmp_path
):
    rows, truth = shifted.rows[:40], shifted.labels[:40].tolist()
    meant = {0: "free", 1: 1, 2: 3, 3: 3, 4: 4}
    with (
        running_daemon(model_path, state=tmp_path) as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        client.teach("gate", rows, truth)
        client.predict("lobby", rows[:2])
        assert client.teach("gate", shifted.rows[40:41], ["ajar"]).unknown_classes == ["ajar"]
        client.change_classes("add", ["ajar"])
        client.change_classes("rename", [0, "free"])
        client.change_classes("merge", [2, 3])

        answer = client.predict("lobby", rows[2:12], probabilities=True)
        p = model.predict_proba(rows[2:12]).T
        assert answer.classes == ["free", 1, 3, 4]
        assert np.allclose(answer.probabilities.T, [p[0], p[1], p[2] + p[3], p[4]], atol=1e-5)
        assert client.predict("lobby", rows[2]).confidence == pytest.approx(answer.confidence[:1])
        assert {each.label for each in client.review("lobby")} <= set(answer.classes)
        exported = np.load(io.BytesIO(client.export("lobby", "arrays").content))
        assert exported["classes"].tolist() == ["free", "1", "3", "3", "4"]

        assert client.teach("gate", shifted.rows[40:43], ["ajar", 0, "ajr"]).accepted == 2
        client.predict("gate", shifted.rows[43:45], ["ajar", 0])
        client.sync()
        for process in daemon.processes().values():
            process.kill()

    with (
        running_daemon(model_path, state=tmp_path) as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        later = ["ajar", "free"] * 2
        assert [each.label for each in client.labels("gate")] == [*map(meant.get, truth), *later]
        assert client.classes()[2] == (3, truth.count(2) + truth.count(3), True, [2])
        assert client.classes()[-1] == ("ajar", 2, False, [])
        client.change_classes("split", [2])
        assert client.labelled("gate").labels == [each or "free" for each in truth] + later


def test_an_answer_of_either_merged_class_is_right_and_none_is_for_an_added_one(
    model, model_path, world, rng
):
    rows = world.draw(15, rng)[0]
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, 60) as client:
        client.change_classes("add", [9])
        for name in 1, 2, 3:
            client.change_classes("merge", [name, 0])
        labels = np.where(model.predict(rows) == 4, 4, 0)
        labels[:3] = 9
        client.predict("gate", rows, labels)
        client.sync()
        assert client.status()["streams"]["gate"]["frozen_accuracy"] == 12 / 15


def test_daemons_that_changed_apart_agree_and_a_moved_stream_brings_its_classes(
    model_path, shifted
):
    with (
        running_daemon(model_path) as first,
        running_daemon(model_path) as second,
        Client(first.endpoint, 60) as one,
        Client(second.endpoint, 60) as other,
        Client([first.endpoint, second.endpoint], 60) as both,
    ):
        one.change_classes("add", ["ajar"])
        one.teach("gate", shifted.rows[:2], ["ajar", 1])
        other.change_classes("rename", [1, "busy"])
        move(both.ask, "gate", first.endpoint, second.endpoint)
        assert other.labelled("gate").labels == ["ajar", "busy"]
        assert "busy" not in names(one)
        assert names(both) == names(one) == [0, "busy", 2, 3, 4, "ajar"]

        for process in first.processes().values():
            process.kill()
        with Client([first.endpoint, second.endpoint], 3) as client:
            with pytest.raises(TimeoutError, match="nothing was done"):
                client.change_classes("rename", [0, "free"])
            assert client.change_classes("add", ["owl"])[-1].name == "owl"


def test_a_rollback_and_an_audit_under_a_merge_leave_each_label_its_own_name(model, shifted):
    adapter = Adapter(model).partial_fit(shifted.rows)
    given = dict.fromkeys(adapter.refs(), 2)
    adapter.record.class_changes = merge = ClassList(adapter.classes).change("merge", [2, 3], 0)
    for step in lambda: adapter.audit(20), adapter.rollback:
        adapter.record.class_changes = ()
        adapter.label(given)
        adapter.record.class_changes = merge
        step()
        adapter.record.class_changes = ()
        assert {each.label for each in adapter.labels()} == {2}
    assert not any(each.in_use for each in adapter.labels())


def test_a_rename_cannot_take_over_the_labels_of_a_class_that_a_rollout_removed(
    model_path, world, shifted, tmp_path
):
    rows, labels = world.draw(200, np.random.default_rng(0))
    daemon = LocalDaemon(model_path, tmp_path)
    daemon.ask("rollout", payload=SourceModel.fit(rows[labels < 4], labels[labels < 4]).to_bytes())
    with pytest.raises(ValueError, match="another model has a class 4"):
        daemon.ask("classes", action="rename", names=[0, "4"])
    assert daemon.ask("classes", action="add", names=["4"])[0]["classes"][-1][0] == 4
    daemon.stop(kill=True)
