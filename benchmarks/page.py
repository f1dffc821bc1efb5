"""How long each view of the page takes to become usable, with 300 cameras and 50 classes.

    python -m benchmarks.page [FOLDER_FOR_SCREENSHOTS]

A time runs from the start of loading the whole page to the first frame that shows the view's
content, with the pictures that are on the screen. The daemon and the browser are real. The vectors
are made up, and so is one camera's history of 35 days. The views of `streamda start` read a folder
of drawn frames and crops, and no camera runs meanwhile. A view's first load fills its caches, so it
is usually the slowest.
"""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import children_cpu_seconds
from harness.browser import running_browser, serving_page
from harness.cameras import jpeg
from harness.daemons import running_daemon
from harness.synthetic import World
from streamda import Client, SourceModel
from streamda.pictures.names import crop_name
from streamda.pictures.regions import crop
from streamda.project import simulated
from streamda.project.folder import Project
from streamda.project.live import Live, LiveFiles
from streamda.web.project import ProjectViews
from streamda.wire.cameras import CameraReport

CAMERAS, CLASSES, WIDTH, ROWS, LABELS, REPEATS = 300, 50, 384, 2048, 500, 3
CROPS, NAMED = 20, 4  # of each camera, in the folder of `streamda start`
NAMES = [*(f"camera-{number:03}" for number in range(CAMERAS - 1)), "busy"]
# Each view, with what it shows once it can be used.
VIEWS = {
    "fleet": "#cameras a",
    "overview&camera=busy": "#plot .bars",
    "review&camera=busy": "#cards img",
    "audit&camera=busy": "#cards img",
    "audit": "#cards img",
    "labels&camera=busy": "#cards img",
    "classes": ".classes tbody button",
    "models": ".columns button",
    "naming": ".columns:has(.class-list bdi) .group img",
    "cameras": ".camera-tile img",
    "live&camera=busy": ".editor .region[tabindex]",
}
STOPWATCH = """
const { promise, resolve } = Promise.withResolvers();
window.usable = promise;
const check = () => {
  const pending = [...document.images].some(
    (image) => !image.complete && image.getBoundingClientRect().top < innerHeight);
  if (document.querySelector(%r)?.checkVisibility() && !pending) resolve(performance.now());
  else requestAnimationFrame(check);
};
try { sessionStorage.clear(); } catch {}
requestAnimationFrame(check);
"""


class LongLived(Client):
    """A client whose cameras have the longest history that a daemon keeps."""

    def history(self, stream: str):
        rng, now = np.random.default_rng(0), time.time() // 3600 * 3600
        shares = rng.dirichlet(np.full(CLASSES, 0.1))
        hours = []
        for age in reversed(range(35 * 24)):
            counts = rng.multinomial(2000 + int(1500 * np.sin(age * np.pi / 12)), shares).tolist()
            figures = {"health": rng.normal(0.8, 0.02), "changed": rng.normal(0.06, 0.005)}
            answers = {f"class {n}": count for n, count in enumerate(counts)}
            hours.append(
                {"time": now - 3600 * age, "rows": sum(counts), "answers": answers} | figures
            )
        kinds = rng.choice(["labels", "scene", "control", "feed"], 1000, p=[0.97, 0.01, 0.01, 0.01])
        times = np.linspace(hours[0]["time"], now, len(kinds)).tolist()
        events = [
            {"time": when, "kind": str(kind), "reason": "a made-up event", "key": None}
            for when, kind in zip(times, kinds, strict=True)
        ]
        return {"hours": hours, "events": events + super().history(stream)["events"]}


def populate(client, world, folder, rng):
    """Every camera gets a block of rows, and one gets enough to adapt, with pictures and labels."""
    for name in NAMES[:-1]:
        client.predict(name, world.draw(64, rng)[0])
    rows, labels = world.draw(ROWS, rng)
    refs = [f"{number}.jpg" for number in range(ROWS)]
    for ref in refs:
        blotches = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
        blotches.resize((150, 150)).save(folder / ref)
    client.predict("busy", rows + np.float32(world.means[0] - world.means.mean(0)), refs=refs)
    client.sync(timeout=600)
    latest = zip(refs[-LABELS:], labels[-LABELS:], strict=True)
    client.label("busy", {ref: f"class {label}" for ref, label in latest})


def lay_out(project, endpoint, rng):
    """Every camera gets three regions with states, a frame, and crops of which some are named."""
    bays = {f"bay{number}": list(box) for number, box in enumerate(simulated.BAYS)}
    table = "source = '.'\n" + "".join(f"regions.{bay} = {box}\n" for bay, box in bays.items())
    project.cameras_file.write_text("".join(f"[cameras.{name}]\n{table}" for name in NAMES))
    project.settings_file.write_text(f"bind = '{endpoint}'")
    frames = [simulated.draw(["car", "free", "car"], [n, n + 100, n + 200]) for n in range(40)]
    crops = [jpeg(each) for frame in frames for each in crop(frame, bays)]
    states = dict.fromkeys(bays, "class 0")
    for number, name in enumerate(NAMES):
        files = LiveFiles(project.live, name)
        files.write(Live(CameraReport(), states, simulated.SIZE))
        files.write_frame(frames[number % len(frames)])
        for hour in range(CROPS):
            taken = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
            file = project.crops / crop_name(name, f"bay{hour % len(bays)}", taken)
            file.parent.mkdir(parents=True)
            file.write_bytes(crops[rng.integers(len(crops))])
            if hour < NAMED:
                folder = project.labelled / name / f"class {rng.integers(CLASSES)}"
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, folder)


def cpu_seconds():
    """Return the CPU time of the page's server, the daemon and the browser together."""
    return time.process_time() + children_cpu_seconds()


def time_until_usable(browser, link, selector):
    """On the clock and in CPU time, which a busy machine does not lengthen."""
    source = {"source": STOPWATCH % selector}
    script = browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", source)
    browser.open("about:blank")
    before = cpu_seconds()
    browser.driver.get(link)
    milliseconds = browser.driver.execute_script("return window.usable")
    cpu = cpu_seconds() - before
    browser.driver.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
    return milliseconds / 1000, cpu


def main(screenshots=None):
    world, rng = World(WIDTH, CLASSES, separation=5), np.random.default_rng(0)
    rows, labels = world.draw(3000, rng)
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(folder := Path(scratch))
        SourceModel.fit(rows, [f"class {label}" for label in labels]).save(project.model)
        with ExitStack() as stack:
            daemon = stack.enter_context(running_daemon(project.model, "--stale-after", 3600))
            client = stack.enter_context(LongLived(daemon.endpoint, 120))
            populate(client, world, folder, rng)
            lay_out(project, daemon.endpoint, rng)
            link = stack.enter_context(serving_page(client, folder, ProjectViews(project)))
            browser = stack.enter_context(running_browser())
            print("| view | median, s | slowest, s | median CPU, s | most CPU, s |")
            print("|---|---|---|---|---|")
            for view, selector in VIEWS.items():
                address = f"{link}#view={view}"
                times = [time_until_usable(browser, address, selector) for _ in range(REPEATS)]
                cells = [f"{of(x):.2f}" for x in np.transpose(times) for of in (np.median, max)]
                print(f"| {view} | {' | '.join(cells)} |", flush=True)
                if screenshots:
                    name = view.replace("&camera=", "-")
                    browser.screenshot(Path(screenshots, f"{name}.png"))
                    browser.screenshot(Path(screenshots, f"{name}-phone.png"), True, True)


if __name__ == "__main__":
    main(*sys.argv[1:])
