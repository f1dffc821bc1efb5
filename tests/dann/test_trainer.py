import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

from harness.daemons import wait_for
from streamda.dann.trainer import ProcessTrainer, TrainerError
from tests.dann.chores import chore, share_of_a_core

PATIENCE = 120


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def pid_of(trainer):
    return int(trainer.submit(chore("succeed")).result(PATIENCE))


@pytest.fixture
def trainer():
    with closing(ProcessTrainer(cpu_share=1)) as trainer:
        yield trainer


def test_jobs_share_one_child_of_lower_priority(trainer):
    pid = pid_of(trainer)
    assert pid != os.getpid()
    assert pid_of(trainer) == pid
    assert psutil.Process(pid).nice() > psutil.Process().nice()


@pytest.mark.parametrize(
    ("order", "reason"), [("raise", "the loss is not finite"), ("crash", "killed by signal 9")]
)
def test_a_failure_costs_that_job_only(trainer, order, reason):
    failed, queued = trainer.submit(chore(order)), trainer.submit(chore("succeed"))
    with pytest.raises(TrainerError, match=reason):
        failed.result(PATIENCE)
    assert int(queued.result(PATIENCE)) > 0


def test_a_child_killed_between_jobs_costs_nothing(trainer):
    pid = pid_of(trainer)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: is_gone(pid) and psutil.Process(pid).num_threads() == 1)
    assert pid_of(trainer) != pid


def test_a_job_is_killed_at_its_time_limit_even_if_the_child_never_reads_it():
    before = set(psutil.Process().children())
    with closing(ProcessTrainer(time_limit=1)) as trainer:
        stuck = trainer.submit(chore(bytes(20_000_000)))
        wait_for(lambda: set(psutil.Process().children()) - before)
        (child,) = set(psutil.Process().children()) - before
        child.suspend()
        assert isinstance(stuck.exception(PATIENCE), TimeoutError)
        assert is_gone(child.pid)


def test_the_child_keeps_to_its_share_of_a_core():
    with closing(ProcessTrainer(cpu_share=0.4)) as trainer:
        assert float(trainer.submit(partial(share_of_a_core, 0.5)).result(PATIENCE)) < 0.5


def test_an_idle_child_is_let_go_and_another_takes_the_next_job(monkeypatch):
    monkeypatch.setattr("streamda.dann.trainer.IDLE_SECONDS", 0.1)
    with closing(ProcessTrainer(cpu_share=1)) as trainer:
        pid = pid_of(trainer)
        wait_for(lambda: not psutil.pid_exists(pid))
        assert pid_of(trainer) != pid


def test_closing_ends_the_running_job_and_fails_the_rest(trainer, tmp_path):
    running, queued = trainer.submit(chore(tmp_path / "pid")), trainer.submit(chore("succeed"))
    wait_for((tmp_path / "pid").exists)
    trainer.close()
    assert is_gone(int((tmp_path / "pid").read_text()))
    for future in (running, queued, trainer.submit(chore("succeed"))):
        assert isinstance(future.exception(PATIENCE), TrainerError)


def test_the_child_dies_with_a_parent_that_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from streamda.dann.trainer import ProcessTrainer;"
        "from tests.dann.chores import chore;"
        "ProcessTrainer(cpu_share=1).submit(chore(pathlib.Path(sys.argv[1]))).result()"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "pid"], env=environment
    ) as parent:
        try:
            wait_for((tmp_path / "pid").exists)
        finally:
            parent.kill()
    wait_for(lambda: is_gone(int((tmp_path / "pid").read_text())))
