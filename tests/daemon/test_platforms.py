"""Only the daemon needs POSIX."""

import subprocess
import sys

import numpy as np

WITHOUT_POSIX = """
import sys
sys.modules.update(fcntl=None, resource=None)
from streamda.__main__ import main
main()
"""


def run(*arguments):
    command = [sys.executable, "-c", WITHOUT_POSIX, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_daemon_says_in_one_line_that_it_needs_posix(model_path):
    done = run("serve", model_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "needs a POSIX system" in line) == (1, True)


def test_replay_reads_the_daemons_settings_without_posix(model_path, shifted, tmp_path):
    np.save(tmp_path / "gate.npy", shifted.rows[:50])
    done = run("replay", model_path, tmp_path / "gate.npy")
    assert done.returncode == 0, done.stderr
