import re

import pytest

from harness.daemons import running_daemon
from streamda import Client
from streamda.client.reports import merged, worst_first
from tests.deploy.shipped import ROOT

OLD_REPLY = {"streams": {}, "daemon": {"version": "0.3.0", "classes": [0, 1]}}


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


def test_the_status_of_a_daemon_of_the_first_release_says_to_upgrade_it():
    with pytest.raises(ValueError, match=r"tcp://old:5555 is older than 0\.3\.0: upgrade it"):
        worst_first(merged({"tcp://old:5555": OLD_REPLY}, {}))
