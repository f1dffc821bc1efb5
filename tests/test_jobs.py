"""Long work in a child process, as a page sees it."""

import os
import signal
import time
from functools import partial
from pathlib import Path

import pytest

from harness.daemons import wait_for
from streamda.jobs import ENDED_EARLY, Job


def count(gate, progress):
    progress.say("Began \udcff.")
    with progress.counting("Counting", 2) as advance:
        while not Path(gate).exists():
            advance(1)
            time.sleep(0.01)
    if fault := Path(gate).read_text():
        raise ValueError(fault)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    job = Job(tmp_path / "jobs" / "job.json")
    assert job.state().status == "idle"
    job.start("count", partial(count, tmp_path / "gate"))
    wait_for(lambda: job.state().done)
    yield job
    job.stop()


def ended(job):
    wait_for(lambda: job.state().status != "running")
    return job.state()


def test_another_process_sees_the_progress_and_then_the_end(job, tmp_path):
    later = Job(tmp_path / "jobs" / "job.json")
    state = later.state()
    assert (state.status, state.name, state.step) == ("running", "count", "Counting")
    assert (state.total, state.lines) == (2, ["Began \udcff."])
    with pytest.raises(ValueError, match="running already"):
        later.start("count", partial(count, tmp_path / "gate"))
    (tmp_path / "gate").touch()
    assert ended(later).status == "done"


def test_a_killed_job_has_failed_and_the_next_can_start_and_give_its_error(job, tmp_path):
    os.kill(job.state().pid, signal.SIGKILL)
    assert (ended(job).status, job.state().error) == ("failed", ENDED_EARLY)
    (tmp_path / "gate").write_text("no pictures")
    job.start("count", partial(count, tmp_path / "gate"))
    assert (ended(job).status, job.state().error) == ("failed", "no pictures")


def test_a_job_can_be_stopped_even_as_it_starts(job, tmp_path):
    job.stop()
    job.start("count", partial(count, tmp_path / "gate"))
    job.stop()
    assert job.state().status == "failed"
