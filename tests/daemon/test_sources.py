"""One daemon with several source models."""

import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import Client, SourceModel
from streamda.wire import keys
from streamda.wire.messages import Refusal

WIDE, NARROW = np.ones((1, 48)), np.ones((1, 2))


@pytest.fixture(scope="module")
def connect(model_path, world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    rows, labels = world.draw(200, np.random.default_rng(0))
    SourceModel.fit(rows, np.where(labels < 2, "open", "shut")).save(folder / "doors.sda")
    SourceModel.fit(rows[:, :2], np.where(labels < 2, "on", "off")).save(folder / "v2.sda")
    keys.create(folder, "daemon", "daemon")
    keys.create(folder, "admin", "operator")
    keys.create(folder, "door", "camera", ["back", "yard"], "doors")
    keys.create(folder, "porter", "labeller", source="doors")
    others = folder / "doors.sda", f"lamps={folder / 'v2.sda'}"
    with running_daemon(model_path, *others, "--keys", folder) as daemon:

        def connect(key="admin", **options):
            pair = {"key": folder / f"{key}.key_secret", "server_key": folder / "daemon.key"}
            return Client(daemon.endpoint, 60, **pair, **options)

        connect.daemon = daemon
        yield connect


def code(call, *arguments):
    with pytest.raises(Refusal) as refusal:
        call(*arguments)
    return refusal.value.code


def test_a_stream_belongs_to_the_source_that_it_first_names_or_the_only_one_that_fits(connect):
    with connect() as plain, connect(source="doors") as doors, connect(source="typo") as typo:
        assert code(plain.predict, "front", WIDE) == code(typo.predict, "x", WIDE) == "bad_source"
        assert doors.predict("front", WIDE).labels == plain.predict("front", WIDE).labels
        assert plain.predict("front", WIDE).labels[0] in ("open", "shut")
        assert plain.predict("hall", NARROW).labels[0] in ("on", "off")
        assert code(doors.predict, "hall", WIDE) == "wrong_source"
        report = plain.status("hall")
        assert (report["streams"]["hall"]["source"], report["daemon"]["width"]) == ("lamps", 2)
        assert list(report["daemon"]["sources"]) == ["source", "doors", "lamps"]
        plain.source = ""
        assert code(plain.status) == code(typo.status) == "bad_source"
    assert connect.daemon.metric("streamda_source_info", stream="front", source="doors") == 1


def test_a_key_for_one_source_opens_and_reaches_only_its_streams(connect):
    with connect(source="source") as admin, connect("door") as door, connect("porter") as porter:
        admin.predict("yard", WIDE)
        assert door.predict("back", WIDE).labels[0] in ("open", "shut")
        assert code(door.predict, "yard", WIDE) == code(porter.review, "yard") == "forbidden"
        assert list(door.status()["streams"]) == ["back"]
        assert list(door.status()["daemon"]["sources"]) == ["doors"]
        roles = [each.status()["daemon"]["role"] for each in (admin, door, porter)]
        assert roles == ["operator", "camera", "labeller"]
        assert {each["source"] for each in porter.status()["streams"].values()} == {"doors"}
        assert porter.label("back", {0: "open"}).accepted == 1
        assert code(porter.ask, porter.endpoints[0], "rollout") == "forbidden"
