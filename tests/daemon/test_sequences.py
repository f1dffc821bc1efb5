"""Whatever happens to a camera, its labels and decisions stay as they were given.

`python -m benchmarks.sequences` plays many more.
"""

from harness.daemon_pairs import KINDS
from harness.sequences import STEPS, run


def test_random_sequences_lose_misplace_and_revive_nothing(tmp_path):
    assert run(KINDS["local"], tmp_path, range(12)).keys() == STEPS.keys()


def test_a_random_sequence_on_real_daemons(tmp_path):
    assert run(KINDS["real"], tmp_path, [0], steps=40)["kill"]
