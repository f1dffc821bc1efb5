"""Only the daemon needs POSIX."""

import subprocess
import sys

import pytest

WITHOUT_POSIX = """
import signal, sys
del signal.SIGHUP
sys.modules.update(fcntl=None, resource=None)
from streamda.__main__ import main
main()
"""


def run(*arguments):
    command = [sys.executable, "-c", WITHOUT_POSIX, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("command", ["serve model.sda", "demo"])
def test_the_daemon_says_in_one_line_that_it_needs_posix(command):
    done = run(*command.split())
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "needs a POSIX system" in line) == (1, True)
