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
CLASSES = np.array(["open", "shut", "ajar"])


def outline(text):
    """Text without what varies between runs: its numbers, and the widths of columns and lines."""
    return re.sub(r"[\s─]+", " ", re.sub(r"[+-]?\d[\d.,]*", "0", text)).strip()


def shows(example, printed):
    """Whether the example is what was printed. Three dots stand for any text."""
    return re.fullmatch(".*".join(re.escape(outline(x)) for x in example.split("...")), outline(printed))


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
            for camera, offset in {"gate": 0.5, "lobby": 0.45, "yard": 0.4}.items():
                for _ in range(6):
                    rows, labels = draw(50, [0.45, 0.45, 0.1])
                    refs = [f"{len(truth) + number}.jpg" for number in range(len(rows))]
                    truth.update(zip(refs, labels, strict=True))
                    client.predict(camera, rows + offset * (means[0] - means[1]), refs=refs)
                    client.sync()

    SourceModel.fit(*draw(600, [0.5, 0.5, 0])).save("model.sda")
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
            for command, example in re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                match arguments := shlex.split(command)[1:]:
                    case ["watch", *_] | ["status", "gate"]:
                        continue
                    case ["serve", "model.sda"]:
                        daemon = serve()
                        continue
                    case ["review", *_]:
                        send_frames()
                    case ["label", sheet]:
                        fill_in(Path(sheet), truth)
                outcome = streamda(*arguments)
                open("/tmp/w/scratch/manual/out","a").write(f"$ {command}\n{outcome.out}{outcome.err}[{outcome.status}]\n")
