import re

import pytest

from harness.daemons import running_daemon
from streamda import Client
from streamda.client.reports import merged, worst_first
from tests.deploy.shipped import ROOT


def test_the_command_and_the_daemon_give_the_changelogs_newest_version(streamda, model_path):
    newest = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0]

    assert streamda("--version") == (0, f"{newest}\n", "")
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, timeout=60) as client:
        assert client.status()["daemon"]["version"] == newest


def test_the_status_of_a_daemon_of_the_first_release_says_to_upgrade_it():
    reply = {"streams": {}, "daemon": {"version": "0.1.0", "classes": [0, 1]}}
    with pytest.raises(ValueError, match=r"tcp://old:5555 is older than 0\.3\.0: upgrade it"):
        worst_first(merged({"tcp://old:5555": reply}, {}))
