"""What the cameras' records cost, beside an earlier release in the same run.

    mkdir earlier && git archive b14ecf0 | tar -x -C earlier
    python -m benchmarks.record earlier

The earlier release writes the state of the fleet, and both go on from a copy of it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from harness.daemons import running_daemon
from harness.synthetic import World
from streamda import Client
from streamda.daemon.storage.records import RecordFolder
from streamda.records.history import HOUR, Event, Hour

WIDTH, CLASSES, LABELLED = 768, 10, 60
SEED_STATE = """
import sys, numpy as np
from pathlib import Path
from harness.states import seed_state
from harness.synthetic import World
from streamda import SourceModel
folder, cameras, width, classes = Path(sys.argv[1]), *map(int, sys.argv[2:])
world, rng = World(width=width, classes=classes), np.random.default_rng(0)
(model := SourceModel.fit(*world.draw(3000, rng))).save(folder / "source.sda")
rows = world.draw(3000, rng)[0] + np.float32(0.3) * world.means[0].astype(np.float32)
seed_state(folder / "state", model, rows, dict.fromkeys(map(str, range(cameras)), 3000))
"""


def measure(folder, state, code, cameras, seed):
    """One life of a daemon in which every camera sends, and some get a label."""
    rows, labels = World(width=WIDTH, classes=CLASSES).draw(cameras, np.random.default_rng(seed))
    began, env = time.perf_counter(), {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1"}
    with (
        running_daemon(folder / "source.sda", state=state, env=env) as daemon,
        Client(daemon.endpoint, 300) as client,
    ):
        start, confirmations = time.perf_counter() - began, []
        for number in range(cameras):
            client.predict(str(number), rows[number], refs=[f"{seed}.jpg"])
        client.sync()
        for number in range(min(LABELLED, cameras)):
            began = time.perf_counter()
            assert client.label(str(number), {f"{seed}.jpg": labels[number]}).accepted
            confirmations.append(time.perf_counter() - began)
        memory = sum(each.memory_info().rss for each in daemon.processes().values())
        began = time.perf_counter()
        assert daemon.stop() == 0
        return start, memory / 1e6, 1000 * np.median(confirmations), time.perf_counter() - began


def history_bytes(folder):
    """The most that a history takes in 30 days, with a checkpoint every 5 minutes."""
    records, most = RecordFolder(folder / "records"), 0
    for step in range(30 * 24 * 12):
        rows = 600 * (step % 12 + 1)
        answers = tuple((f"class-{number}", rows // CLASSES) for number in range(CLASSES))
        hour = Hour(
            step // 12 * HOUR, "4f09c2e1", rows, answers, rows, rows // 20, rows, 0.8 * rows, 2
        )
        event = Event(step * 300.0, "scene", "the camera shows a known scene again " * 3, step)
        records.add_history("camera", [hour, event] if step % 24 == 0 else [hour])
        most = max(most, sum(path.stat().st_size for path in records.folder.iterdir()))
    return most


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a folder with an earlier release's code")
    parser.add_argument("--cameras", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    codes = {"earlier": options.earlier.resolve(), "now": Path(__file__).parents[1]}
    with tempfile.TemporaryDirectory() as scratch:
        folder, sizes = Path(scratch), map(str, (options.cameras, WIDTH, CLASSES))
        seeding = [sys.executable, "-c", SEED_STATE, scratch, *sizes]
        subprocess.run(seeding, cwd=codes["earlier"], check=True)
        shutil.copytree(folder / "state", folder / "now")
        (folder / "state").rename(folder / "earlier")
        lives = [
            [measure(folder, folder / x, code, options.cameras, seed) for x, code in codes.items()]
            for seed in range(options.rounds + 1)
        ]
        names = "start, s", "memory, MB", "to confirm a label, ms", "clean stop, s"
        figures = zip(names, *np.median(lives[1:], axis=0), strict=True)
        rows = [
            (name, f"{old:,.1f}", f"{new:,.1f}", f"{new / old:.2f}") for name, old, new in figures
        ]
        print_table([f"{options.cameras:,} cameras", "earlier", "now", "ratio"], rows)
        print(f"The start that converts the state took {lives[0][1][0]:.0f} s.")
        for kind in "*/0-*.state", "records/0-*.record.log":
            print(kind, f"{next((folder / 'now').glob(kind)).stat().st_size:,} bytes")
        print(f"30 days of history, with 12 events a day: {history_bytes(folder):,} bytes at most")


if __name__ == "__main__":
    main()
