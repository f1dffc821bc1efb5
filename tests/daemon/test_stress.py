"""The stress script's sections, small enough for every run."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "sections",
    [
        ("restart", "kills", "malformed", "keys"),
        ("label-kills", "label-overload"),
        ("rollout", "rollout-kills", "second-model"),
    ],
)
def test_a_small_stress_run_passes_every_check(pytestconfig, sections):
    sizes = "--restarts=1", "--kills=1", "--calls=4", "--streams=2", "--messages=5000", "--width=48"
    sizes += "--fleet=10", "--untimed"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.stress", *sections, *sizes],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"| {section} | figure | check |" in done.stdout for section in sections)
