"""`classes`, with `refit` and `rollout`, against real daemons."""

import shutil

import numpy as np

from harness.daemons import running_daemon
from streamda import Client, SourceModel
from streamda.wire import keys

NAMES = np.array(["bus", "car", "van", "[b]cab", "bike"])


def test_a_fleet_learns_an_added_class_and_going_back_loses_no_label(streamda, world, shifted, rng):
    rows, labels = world.draw(600, rng)
    SourceModel.fit(rows[labels != 4], NAMES[labels[labels != 4]]).save("old.sda")
    shutil.copy("old.sda", "copy.sda")  # which gives the second daemon's source another name
    unseen, truth = shifted.rows[800:], NAMES[shifted.labels]
    with (
        running_daemon("old.sda") as one,
        running_daemon("copy.sda") as other,
        Client([one.endpoint, other.endpoint], 60) as client,
    ):
        to = "--to", ",".join(client.endpoints), "--timeout", 60
        assert "run `streamda refit`" in streamda("classes", "add", "bike", *to).out
        assert "already a class 'bike'" in streamda("classes", "add", "Bike", *to).err
        streamda("classes", "add", "tram", *to)
        for camera in range(4):
            part = slice(200 * camera, 200 * camera + 50)
            assert client.teach(f"gate-{camera}", shifted.rows[part], truth[part]).accepted == 50
        streamda("classes", "merge", "van", "car", *to)
        listed = streamda("classes", "rename", "bus", "coach", *to).out
        assert "[b]cab" in listed and "van" in listed
        np.savez("day.npz", features=rows[labels < 4][:60], labels=NAMES[labels[labels < 4]][:60])
        assert "on 60 labelled rows" in streamda("send", "day.npz", "--stream", "day", *to).out

        said = streamda("refit", "-o", "new.sda", "--roll-out", *to).out
        assert "Classes added: bike." in said and "usable labels: tram." in said
        assert "the classes that both models have" in said and "Rolled out" in said
        assert set(client.predict("new", unseen).labels) == {"coach", "car", "[b]cab", "bike"}

        assert "Classes removed: bike." in streamda("rollout", "--back", *to).out
        assert set(client.predict("new", unseen).labels) == {"coach", "car", "[b]cab"}
        assert sum(each.labels for each in client.classes()) == 200
        assert all(each.in_use for each in client.labels("gate-0"))
        assert "Classes added: bike." in streamda("refit", "-o", "new.sda", *to).out


def test_daemons_of_unrelated_models_share_no_class_and_no_rollout(
    streamda, model_path, world, rng
):
    SourceModel.fit(*world.draw(100, rng)).save("doors.sda")
    with running_daemon(model_path) as one, running_daemon("doors.sda") as other:
        to = "--to", f"{one.endpoint},{other.endpoint}", "--timeout", 60
        assert "different source models" in streamda("classes", "add", "ajar", *to).err
        assert "no source called 'doors'" in streamda("rollout", "doors.sda", "--force", *to).err


def test_a_labeller_may_add_a_class_but_change_none(streamda, model_path, tmp_path):
    for name in "daemon", "labeller":
        keys.create(tmp_path, name, name)
    secrets = {"key": "labeller.key_secret", "server_key": "daemon.key"}
    with (
        running_daemon(model_path, "--keys", str(tmp_path)) as daemon,
        Client(daemon.endpoint, 60, **secrets) as client,
    ):
        to = "--to", daemon.endpoint, "--key", secrets["key"], "--server-key", "daemon.key"
        assert streamda("classes", "add", "7", *to, "--timeout", 60).status == 0
        assert "not change one" in streamda("classes", "merge", "1", "2", *to, "--timeout", 60).err
        client.ask(daemon.endpoint, "classes", changes=[(1, 1, 2, True)])
        assert [each.name for each in client.classes()] == [0, 1, 2, 3, 4, 7]
