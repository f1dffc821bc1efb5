"""The README and the tutorial, followed as a reader would: every block comes from the page."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from harness.daemons import running_daemon
from harness.projects import running_start
from streamda.wire.messages import DEFAULT_ENDPOINT

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def check_install(arguments):
    """Installing is too slow for a test, so check that the project has what is asked for."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = re.fullmatch(r"install (?:-e )?\.(?:\[(.+)\])?", " ".join(arguments))[1]
    assert set(extras.split(",") if extras else ()) <= set(project["optional-dependencies"])


def run_demo(arguments):
    """In a process of its own, because it takes over signals."""
    command = [sys.executable, "-m", "streamda", "demo", "--seconds", "0.5", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture
def follow(streamda, monkeypatch, capsys):
    """Runs a page's blocks in an empty folder, and returns what each kind of step printed."""

    def follow(page, **variables):
        printed, endpoint = {}, None
        with ExitStack() as running:
            for language, block in FENCE.findall((ROOT / page).read_text("utf-8")):
                if language == "python":
                    exec(block.replace(DEFAULT_ENDPOINT, str(endpoint)), variables)
                    printed["python"] = capsys.readouterr().out
                    continue
                assert language == "sh", f"{page} has a block that this test cannot run"
                for line in re.split(r"\n|&&", block.strip()):
                    match shlex.split(line.replace(".venv/bin/", ""), comments=True):
                        case ["python3", "-m", "venv", ".venv"] | ["pytest", *_]:
                            pass  # This is how we got here.
                        case ["pip", *arguments]:
                            check_install(arguments)
                        case ["streamda", "demo", *arguments]:
                            printed["demo"] = run_demo(arguments)
                        case ["streamda", "start", folder]:
                            with running_start(Path(folder)) as started:
                                printed["start"] = started.get("overview")
                        case ["streamda", "serve", *arguments]:
                            daemon = running_daemon(*arguments, env={"PYTHONPATH": str(ROOT)})
                            endpoint = running.enter_context(daemon).endpoint
                            monkeypatch.setenv("STREAMDA_TO", endpoint)
                        case ["streamda", command, *arguments]:
                            outcome = streamda(command, *arguments)
                            assert not outcome.status, f"{line}: {outcome.err}"
                            printed[command] = outcome.out
                        case _:
                            pytest.fail(f"{page} has a command that this test cannot run: {line}")
        return printed

    return follow


def test_the_readme_leads_from_the_page_to_a_served_camera(follow, rng):
    labels = rng.integers(2, size=120)
    for name in "labelled", "gate-3", "lobby":
        rows = rng.normal(size=(120, 6)) + 8 * labels[:, None]
        lines = [
            ",".join([*map(str, row), ("free", "busy")[label]])
            for row, label in zip(rows, labels, strict=True)
        ]
        Path(f"{name}.csv").write_text("\n".join(["f0,f1,f2,f3,f4,f5,label", *lines]))

    printed = follow("README.md", rows=np.array([[0.0] * 6, [8.0] * 6]))

    assert "glare" in printed["demo"]
    assert "lobby" in Path("report.html").read_text("utf-8")
    assert printed["python"] == "['free', 'busy']\n"


def test_the_tutorial_opens_the_page_and_names_only_real_buttons_and_commands(follow, streamda):
    """tests/project/test_journey.py presses the buttons."""
    assert follow("docs/tutorial.md")["start"]["cameras"] == []
    text = " ".join((ROOT / "docs/tutorial.md").read_text("utf-8").split())
    scripts = "".join(x.read_text("utf-8") for x in (ROOT / "streamda/web/static").rglob("*.js"))
    assert [x for x in re.findall(r"\*\*(.+?)\*\*", text) if f'"{x}' not in scripts] == []
    commands = re.findall(r"`([\w-]+)`", re.search(r"`streamda project`: (.+?)\.", text)[1])
    assert commands and not any(streamda("project", x, "--help").status for x in commands)
