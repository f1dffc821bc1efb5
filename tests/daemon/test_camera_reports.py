"""What `watch` needs of the daemon: reports of cameras, and answers that teach nothing."""

import time

import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import Client
from streamda.client.reports import worst_first
from streamda.wire.cameras import CameraReport, Move
from streamda.wire.messages import Refusal


@pytest.fixture(scope="module")
def daemon(model_path):
    with running_daemon(model_path) as running:
        yield running


def test_a_report_sets_the_condition_even_of_a_camera_that_never_sent_a_row(daemon, streamda):
    def condition(**fields):
        client.ask_serving("report", "north gate", camera=CameraReport(**fields))
        return worst_first(client.status())["north gate"]["condition"].name

    def shown():
        outcome = streamda("status", "north gate", "--to", daemon.endpoint, "--timeout", 60)
        return " ".join(outcome.out.split())

    with Client(daemon.endpoint, 60) as client:
        assert condition(problem="offline", cause="no route", since=time.time()) == "offline"
        assert "Since" in (text := shown()) and "offline" in text and "no route" in text

        assert condition(moved=Move(-0.05, 0, 0.06, time.time(), "a.jpg", "b.jpg")) == "moved"
        assert "5.0% left" in (text := shown()) and "--realign 'north gate'" in text
        assert "Before a.jpg After b.jpg" in text
        assert 'streamda_camera_moved{stream="north gate"} 1' in daemon.scrape()

        assert condition(provider="CPU", provider_failure="CUDA failed: no driver") == "ok"
        assert "runs on CPU" in (text := shown()) and "CUDA failed: no driver" in text

        with pytest.raises(Refusal, match="cause"):
            condition(cause="x" * 5000)


def test_the_present_model_answers_rows_without_learning_them(daemon, model):
    rows = np.random.default_rng(0).normal(size=(8, model.width))
    with Client(daemon.endpoint, 60) as client:
        learned = client.predict("yard", rows)
        assert client.predict_with(None, "yard", rows) == learned
        client.predict("yard", rows + 1)

        assert client.refs("yard") == [str(number) for number in range(16)]
        assert client.status()["streams"]["yard"]["rows_answered"] == 16
