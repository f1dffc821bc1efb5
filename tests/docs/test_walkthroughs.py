"""The README and the tutorial, followed as a reader would: every block comes from the page."""

import json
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

from harness.daemons import fetch, running_daemon, wait_for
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


def first_picture_to_review(arguments):
    """Of the tutorial's camera, asked for as the page does."""
    command = [sys.executable, "-m", "streamda", "review", "--no-browser", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([*command, *arguments], env=environment, stdout=subprocess.PIPE) as page:
        try:
            api = page.stdout.readline().split()[-1].decode() + "api"
            items = wait_for(lambda: json.load(fetch(f"{api}/review?stream=gate&n=1")))
            return fetch(f"{api}/picture?stream=gate&ref={items[0]['ref']}").read()
        finally:
            page.kill()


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
                if language == "toml":
                    Path("cameras.toml").write_text(block)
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
                        case ["streamda", "review", *arguments]:
                            printed["review"] = first_picture_to_review(arguments)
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


def test_the_readme_leads_from_the_demo_to_a_served_camera(follow, rng):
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


def test_the_tutorial_leads_from_pictures_to_a_refit(follow, tmp_path, rng, monkeypatch):
    pytest.importorskip("av", reason="needs the watch extra")
    pytest.importorskip("torch", reason="needs the pictures extra")
    from harness.pictures import (
        picture,
        tile,
        tiny_backbone,
        trainable_backbone,
        write_folder,
        write_video,
    )
    from streamda.pictures.backbone import loading

    tiny = loading.Choice(str(tiny_backbone(tmp_path / "tiny.onnx")))
    monkeypatch.setattr(loading, "DEFAULT", tiny)  # in place of a download
    small = loading.Choice(str(trainable_backbone(tmp_path / "small.onnx")))
    monkeypatch.setattr(loading, "SMALL", small)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("streamda.daemon.logs.configure", lambda _: None)
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    write_folder(Path("photos"), 60, rng)
    write_folder(Path("yard"), 30, rng)
    frames = [tile([picture("busy", rng), picture("free", rng)], 2)[0] for _ in range(12)]
    write_video(Path("gate.mp4"), frames)

    printed = follow("docs/tutorial.md")

    assert Path("drawn/gate.regions.jpg").is_file()
    assert re.search(r"yard .*100\.0%", printed["replay"])
    results = [json.loads(line) for line in printed["watch"].splitlines()]
    assert {(r["region"], r["label"]) for r in results} == {("left", "busy"), ("right", "free")}
    assert all(Path("crops", result["ref"]).is_file() for result in results)
    assert "gate" in printed["status"]
    assert printed["review"].startswith(b"\xff\xd8")  # a JPEG
    assert "Wrote next.sda" in printed["refit"]
    assert "unproven" in printed["rollout"]  # since this reader has given no label
