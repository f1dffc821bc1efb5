"""Long work in a child process, as a page sees it."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from harness.daemons import wait_for
from streamda.jobs import ENDED_EARLY, Job


def count(gate, progress):
    print("A library's own output.", flush=True)
    progress.say("Began \udcff.", str(os.getpid()))
    with progress.counting("Counting", 2) as advance:
        while not Path(gate).exists():
            advance(1)
            time.sleep(0.01)
    if fault := Path(gate).read_text():
        raise ValueError(fault)


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    return partial(count, tmp_path / "gate")


@pytest.fixture
def job(work):
    job = Job()
    assert job.state.status == "idle"
    job.start("count", work)
    wait_for(lambda: job.state.done)
    yield job
    job.stop()


def ended(job):
    wait_for(lambda: job.state.status != "running")
    return job.state


def test_a_job_shows_its_progress_and_then_its_end_and_runs_alone(job, work, tmp_path):
    assert (job.state.status, job.state.name, job.state.step) == ("running", "count", "Counting")
    assert (job.state.total, job.state.lines[0]) == (2, "Began \udcff.")
    with pytest.raises(ValueError, match="running already"):
        job.start("count", work)
    (tmp_path / "gate").touch()
    assert ended(job).status == "done"


def test_a_killed_job_has_failed_and_the_next_can_start_and_give_its_error(job, work, tmp_path):
    os.kill(int(job.state.lines[1]), signal.SIGKILL)
    assert (ended(job).status, job.state.error) == ("failed", ENDED_EARLY)
    (tmp_path / "gate").write_text("no pictures")
    job.start("count", work)
    assert (ended(job).status, job.state.error) == ("failed", "no pictures")


def test_a_job_ends_with_a_page_that_is_killed(work):
    page = f"""
import functools, os, time
from streamda.jobs import Job
from {__name__} import count
(job := Job()).start("count", functools.partial(count, {str(work.args[0])!r}))
while not job.state.done:
    time.sleep(0.01)
os.kill(os.getpid(), 9)
"""
    # The job shares the page's standard error, so that pipe closes only once both have ended.
    ended = subprocess.run([sys.executable, "-c", page], capture_output=True, timeout=60)
    assert ended.returncode == -signal.SIGKILL


def test_a_job_can_be_stopped_even_as_it_starts(job, work):
    job.stop()
    job.start("count", work)
    job.stop()
    assert job.state.status == "failed"
