import re

import pytest

from harness.daemons import running_daemon
from streamda import Client
from streamda.client.reports import merged
from tests.client.scripted import ScriptedDaemon, answer, refusal
from tests.deploy.shipped import ROOT

OLD_REPLY = {"streams": {}, "daemon": {"version": "0.3.0", "classes": [0, 1]}}
OLD_STREAM = {"last_seen_seconds": 1.0, "error": None}


def test_the_command_and_the_daemon_give_the_changelogs_newest_version(streamda, model_path):
    newest = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0]

    assert streamda("--version") == (0, f"{newest}\n", "")
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, timeout=60) as client:
        assert client.status()["daemon"]["version"] == newest
        new, _ = client.ask(daemon.endpoint, "status")

    # Half-way through a fleet's upgrade, the daemons that are done are still shown.
    report = merged({"tcp://old:5555": OLD_REPLY, "tcp://new:5555": new}, {})
    assert list(report["daemons"]) == ["tcp://new:5555"]
    assert "upgrade it" in report["unreachable"]["tcp://old:5555"]


def test_commands_say_to_upgrade_an_earlier_daemon_and_a_program_can_still_use_it(streamda):
    item = {"ref": "7", "label": 1, "confidence": 0.6, "worth": 0.1}
    reply = OLD_REPLY | {"streams": {"gate": OLD_STREAM}, "items": [item]}
    with ScriptedDaemon(lambda request: [answer(request) | reply]) as daemon:
        for command in "status", "labelled", "rebalance":
            said = streamda(command, "--to", daemon.endpoint, "--timeout", 60).err
            assert f"{daemon.endpoint} is older than 0.3.0: upgrade it" in said
        with Client(daemon.endpoint, 60) as client:
            assert list(client.status()["streams"]) == ["gate"]
            assert client.review("gate", 1) == [("gate", "7", 1, 0.6, 0.1, "")]


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.rename("gate", "door"),
        lambda client: client.predict("gate", [1.0], probabilities=True),
        lambda client: client.audit(),
        lambda client: client.history("gate"),
        lambda client: client.ask_serving("backbone", "gate"),  # as `watch` begins
    ],
)
def test_a_call_that_an_earlier_daemon_cannot_serve_says_to_upgrade_it(call):
    def reply(request):
        if request["op"] not in ("hello", "status", "predict", "checkpoint"):
            return [refusal(request, "bad_op")]
        return [answer(request) | OLD_REPLY | {"streams": {"gate": OLD_STREAM}}]

    with (
        ScriptedDaemon(reply) as daemon,
        Client(daemon.endpoint, 60) as client,
        pytest.raises(ValueError, match="upgrade it first"),
    ):
        call(client)
