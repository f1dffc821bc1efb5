"""The stress script's sections, small enough for every run."""

import pytest
from threadpoolctl import threadpool_limits

from benchmarks.stress import keys, kills, malformed, restart
from benchmarks.stress.rig import Rig


@pytest.fixture
def rig(world, model_path, tmp_path):
    return Rig(world, model_path, tmp_path)


def failures(checks):
    assert checks
    return [check for check in checks if not check.passed]


def test_a_restarted_daemon_answers_and_learns_as_an_unbroken_one(rig):
    assert not failures(restart.run(rig, restarts=1, streams=2))


def test_every_stream_comes_back_whole_after_a_kill(rig):
    with threadpool_limits(1):
        assert not failures(kills.run(rig, kills=1, streams=2))


def test_malformed_messages_are_refused_and_counted_and_disturb_no_stream(rig):
    assert not failures(malformed.run(rig, count=5_000))


def test_only_the_right_key_is_served(rig):
    assert not failures(keys.run(rig))
