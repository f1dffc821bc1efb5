"""The stress script's sections, small enough for every run."""

import subprocess
import sys


def test_restarts_kills_malformed_messages_and_wrong_keys_disturb_no_stream(pytestconfig):
    sections = "restart", "kills", "malformed", "keys"
    sizes = "--restarts=1", "--kills=1", "--streams=2", "--messages=5000", "--width=48"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.stress", *sections, *sizes],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"| {section} | figure | check |" in done.stdout for section in sections)
