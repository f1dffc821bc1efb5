import json
import shutil
from contextlib import suppress
from itertools import chain, count, repeat
from unittest.mock import patch

import numpy as np
import pytest

from harness.daemons import running_daemon
from harness.local_daemon import LocalDaemon
from harness.synthetic import World
from streamda import Client, SourceModel
from streamda.client.transfers import move
from streamda.daemon.storage.checkpoint import read
from streamda.daemon.storage.frames import FORMAT
from tests.daemon.earlier_states import COUNTS, FACTS, KEPT, facts, labels, serving_a_copy
from tests.daemon.requests import record


def test_a_state_of_every_earlier_format_is_kept():
    assert all((KEPT / f"format-{format}").is_dir() for format in range(1, FORMAT))


@pytest.mark.parametrize("kept", sorted(KEPT.glob("format-*")), ids=lambda kept: kept.name)
def test_the_state_of_every_format_opens_answers_as_it_did_and_goes_on_learning(kept, tmp_path):
    expected = json.loads((kept / "expected.json").read_text())
    new_rows, _ = World(width=16, classes=3).draw(600, np.random.default_rng(1))
    with serving_a_copy(kept, tmp_path / "state") as client:
        assert facts(client) == expected["facts"]
        assert {read(path)[0] for path in tmp_path.rglob("*.state")} == set(expected["facts"])
        for stream, counts in expected.get("counts", {}).items():
            assert counts.items() <= client.status()["streams"][stream].items()
            assert labels(client)[stream] == expected["labels"][stream]
        for stream, confidence in expected["confidence"].items():
            client.control(stream, "freeze")
            answer = client.predict(stream, expected["rows"])
            np.testing.assert_allclose(answer.confidence, confidence, atol=1e-4)
            client.control(stream, "resume")
            client.predict(stream, new_rows)
            status = record(client, stream)
            assert status["error"] is None
            assert status["rows_learned"] > expected["facts"][stream]["rows_learned"]


def held(daemon):
    """Each stream's freeze, counts, labels of any extractor, and the model that serves."""
    return {
        name: (
            [status[fact] for fact in (*FACTS, *COUNTS)],
            daemon.ask("labels", name)[0],
            daemon.fleet.streams[name].predictor.bias.tobytes(),
        )
        for name, status in daemon.ask("status")[0]["streams"].items()
    }


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kept", sorted(KEPT.glob("format-*")), ids=lambda kept: kept.name)
def test_an_upgrade_that_is_killed_at_any_write_ends_as_one_that_was_not(kept, tmp_path):
    whole = held(
        LocalDaemon(kept / "source.sda", shutil.copytree(kept / "state", tmp_path / "all"))
    )
    for writes in count():
        state = shutil.copytree(kept / "state", tmp_path / str(writes))
        with (
            patch("os.fsync", side_effect=chain([None] * writes, repeat(Killed))),
            patch("fcntl.flock"),  # a process that is killed gives up its lock
            suppress(Killed),
        ):
            LocalDaemon(kept / "source.sda", state)
            break
        assert held(LocalDaemon(kept / "source.sda", state)) == whole
    assert writes > 4 * len(whole)


def test_labels_of_0_2_0_for_an_earlier_extractor_are_kept_and_none_is_revived(tmp_path):
    kept = KEPT / "format-2"
    daemon = LocalDaemon(kept / "source.sda", shutil.copytree(kept / "state", tmp_path / "state"))
    daemon.ask("rollout", payload=(kept / "source.sda").read_bytes())
    streams = daemon.ask("status")[0]["streams"]
    found = [
        (streams[x]["labels"], streams[x]["labels_set_aside"]) for x in ("shed", "door", "lobby")
    ]
    assert found == [(8, 0), (7, 0), (8, 8)]
    assert streams["door"]["frozen"]


def test_an_upgrade_from_0_1_0_with_a_new_model_keeps_the_labels_of_a_stream_that_sends(tmp_path):
    kept, new = KEPT / "format-1", tmp_path / "new.sda"
    with serving_a_copy(kept, tmp_path / "plain") as client:
        expected = labels(client)["gate"]
    rows, truth = World(width=16, classes=3).draw(100, np.random.default_rng(1))
    SourceModel.fit(rows, truth).save(new)
    state = shutil.copytree(kept / "state", tmp_path / "state")
    for model in new, kept / "source.sda":
        with running_daemon(model, state=state) as daemon, Client(daemon.endpoint, 60) as client:
            client.predict("gate", rows[:8])
            found, frozen = labels(client)["gate"], record(client, "gate")["frozen"]
    assert (found, frozen) == (expected, True)
    assert expected


def test_a_move_leaves_the_labels_of_0_1_0_that_cannot_be_read_yet(tmp_path):
    kept, new = KEPT / "format-1", tmp_path / "new.sda"
    SourceModel.fit(*World(width=16, classes=3).draw(100, np.random.default_rng(1))).save(new)
    daemon = LocalDaemon(new, state := shutil.copytree(kept / "state", tmp_path / "state"))
    daemon.ask("teach", "gate", bytes(64), labels=[0])
    move(lambda _, *request, **fields: daemon.ask(*request, **fields), "gate", "", "", "door")
    daemon.stop(kill=False)
    assert len(LocalDaemon(kept / "source.sda", state).ask("labels", "gate")[0]["labels"]) > 500


def test_traffic_an_audit_or_a_taught_row_drops_no_label_of_0_1_0(tmp_path, monkeypatch):
    for module in "labels.store", "pipeline":
        monkeypatch.setattr(f"streamda.adaptation.{module}.MOST_SENT", 100)
    kept, (rows, _) = KEPT / "format-1", World(16, 3).draw(64, np.random.default_rng(1))
    daemon = LocalDaemon(kept / "source.sda", shutil.copytree(kept / "state", tmp_path / "state"))
    before = len(daemon.ask("labels", "gate")[0]["labels"])
    daemon.ask("predict", "gate", rows.tobytes(), shape=rows.shape)
    daemon.ask("audit", "gate", n=1)
    daemon.ask("teach", "gate", bytes(64), labels=[0])
    assert len(daemon.ask("labels", "gate")[0]["labels"]) == before + 1 > 500
