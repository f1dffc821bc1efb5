"""Daemons that serve different source models, by mistake or during a rollout."""

import numpy as np
import pytest

from harness.daemons import running_daemon, wait_for
from streamda import Client, SourceModel
from streamda.wire.messages import Refusal
from tests.client.scripted import ScriptedDaemon, answer

ROWS = np.ones((1, 48), np.float32)
STREAMS = [f"camera-{number}" for number in range(24)]


def serving(source, replaced=(), **others):
    hello = {"model": [*replaced, source], **others}
    return lambda request: [
        answer(request, source) | ({"hello": hello} if request["op"] == "hello" else {})
    ]


def answers(client):
    return {client.predict(stream, ROWS).labels[0] for stream in STREAMS}


def test_unrelated_models_are_refused_but_a_restart_with_a_new_model_is_not(
    model_path, world, tmp_path, caplog
):
    rows, labels = world.draw(300, np.random.default_rng(0))
    SourceModel.fit(rows, (labels + 1) % 5).save(tmp_path / "other.sda")
    with (
        running_daemon(model_path, state=tmp_path / "state") as first,
        ScriptedDaemon(serving("unrelated")) as second,
        Client([first.endpoint, second.endpoint], 30) as client,
    ):
        with pytest.raises(Refusal, match=f"different source models.*{second.endpoint}"):
            answers(client)
        first.stop()
        with pytest.raises(Refusal, match="different source models"):
            answers(client)  # A stand-in would change the answers as silently.

    with (
        running_daemon(tmp_path / "other.sda", state=tmp_path / "state") as restarted,
        ScriptedDaemon(serving(SourceModel.load(model_path).fingerprint[:16])) as waiting,
        Client([restarted.endpoint, waiting.endpoint], 30) as client,
    ):
        assert len(answers(client)) == 2
    assert "as during a rollout" in caplog.text


def test_a_client_rides_out_a_change_of_model_on_one_daemon_after_another(caplog):
    with (
        ScriptedDaemon(serving("old")) as one,
        ScriptedDaemon(serving("old")) as other,
        Client([one.endpoint, other.endpoint], 30) as client,
    ):
        assert answers(client) == {"old"}
        assert not caplog.text
        one.stop()
        with ScriptedDaemon(serving("new"), one.endpoint):
            wait_for(lambda: answers(client) == {"old", "new"})
            assert "different source models" in caplog.text
            other.stop()
            with ScriptedDaemon(serving("new"), other.endpoint):
                assert answers(client) == {"new"}


def test_a_tie_between_two_models_holds_for_daemons_that_have_served_only_one(caplog):
    def last_to_speak(request):
        wait_for(lambda: "different source models" in caplog.text)
        return serving("new", replaced=["old"])(request)

    with (
        ScriptedDaemon(serving("old")) as old,
        ScriptedDaemon(serving("new")) as fresh,
        ScriptedDaemon(last_to_speak) as changed,
        Client([old.endpoint, fresh.endpoint, changed.endpoint], 30) as client,
    ):
        assert answers(client) == {"old", "new"}


def test_one_source_in_common_does_not_excuse_another_that_differs():
    with (
        ScriptedDaemon(serving("same", doors=["one"])) as one,
        ScriptedDaemon(serving("same", doors=["other"])) as other,
        Client([one.endpoint, other.endpoint], 30) as client,
        pytest.raises(Refusal, match="different source models"),
    ):
        answers(client)
