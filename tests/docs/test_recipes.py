"""The recipes, followed in order on three doors. Each command must print what the page shows."""

import csv
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from harness.daemons import running_daemon
from streamda import Client, SourceModel

PAGE = Path(__file__).parents[2] / "docs/recipes.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)  # a command and its output
CLASSES = np.array(["open", "shut", "ajar"])
OFFSETS = {"gate": 0.5, "lobby": 0.45, "yard": 0.4}  # of each camera, towards the first class


def outline(text):
    """Text without what varies between machines: numbers, the cameras' order, and spacing."""
    text = re.sub("|".join(OFFSETS), "camera", text)
    return re.sub(r"[\s─]+", " ", re.sub(r"[+-]?\d[\d.,]*", "0", text)).strip()


def shows(example, printed):
    """Whether the example is what was printed. Three dots stand for any text."""
    pattern = ".*".join(re.escape(outline(part)) for part in example.split("..."))
    return re.fullmatch(pattern, outline(printed))


def fill_in(sheet, truth):
    with sheet.open(encoding="utf-8-sig") as file:
        rows = [row | {"label": truth[row["ref"]]} for row in csv.DictReader(file)]
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_each_recipe_prints_what_the_page_shows(streamda, monkeypatch, rng):
    """`watch` needs a live camera, so tests/cameras runs its part of the first two recipes."""
    means, truth = rng.normal(size=(3, 32)), {}

    def draw(count, shares):
        labels = rng.choice(3, count, p=shares)
        return means[labels] + 1.8 * rng.normal(size=(count, 32)), CLASSES[labels]

    def serve():
        daemon = running.enter_context(running_daemon("model.sda", state="state"))
        monkeypatch.setenv("STREAMDA_TO", daemon.endpoint)
        return daemon

    def send_frames():
        with Client(daemon.endpoint, timeout=60) as client:
            for camera, offset in OFFSETS.items():
                for _ in range(6):
                    rows, labels = draw(50, [0.45, 0.45, 0.1])
                    refs = [f"{len(truth) + number}.jpg" for number in range(len(rows))]
                    truth.update(zip(refs, labels, strict=True))
                    client.predict(camera, rows + offset * (means[0] - means[1]), refs=refs)
                    client.sync()

    monkeypatch.setenv("STREAMDA_TIMEOUT", "60")
    SourceModel.fit(*draw(600, [0.5, 0.5, 0])).save("model.sda")
    rows, labels = draw(600, [0.4, 0.4, 0.2])
    SourceModel.fit(rows, np.where(labels == "open", "shut", "open")).save("worse.sda")
    with ExitStack() as running:
        daemon = serve()
        send_frames()
        for language, block in FENCE.findall(PAGE.read_text("utf-8")):
            if language == "sh":
                if "backup.new" not in block:  # A backup needs no stop, but a restore does.
                    assert daemon.stop() == 0
                script = re.sub(r"state=\S+", "state=state", block)
                subprocess.run(["sh", "-ec", script], check=True, timeout=120)
                continue
            for command, example in STEP.findall(block):
                match arguments := shlex.split(command)[1:]:
                    case ["watch", *_] | ["status", "gate"]:
                        continue
                    case ["serve", "model.sda"]:
                        daemon = serve()
                        continue
                    case ["review", *_]:
                        send_frames()
                    case ["rollout", "--back"]:
                        assert not streamda("rollout", "worse.sda", "--force").status
                    case ["label", sheet]:
                        fill_in(Path(sheet), truth)
                outcome = streamda(*arguments)
                assert not outcome.status, f"{command}: {outcome.err}"
                assert shows(example, outcome.out), f"{command} printed:\n{outcome.out}"
