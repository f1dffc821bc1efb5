"""How long each view of the page takes to become usable, with 300 cameras and 50 classes.

    python -m benchmarks.page [FOLDER_FOR_SCREENSHOTS]

A time runs from the start of loading the whole page to the first frame that shows the view's
content, with the pictures that are on the screen. The daemon and the browser are real. The vectors
are made up, and so is one camera's history of 35 days.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from harness.browser import running_browser, serving_page
from harness.daemons import running_daemon
from harness.synthetic import World
from streamda import Client, SourceModel

CAMERAS, CLASSES, WIDTH, ROWS, LABELS, REPEATS = 300, 50, 384, 2048, 500, 3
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

    def history(self, stream):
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
    for number in range(CAMERAS - 1):
        client.predict(f"camera-{number:03}", world.draw(64, rng)[0])
    rows, labels = world.draw(ROWS, rng)
    refs = [f"{number}.jpg" for number in range(ROWS)]
    for ref in refs:
        blotches = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
        blotches.resize((150, 150)).save(folder / ref)
    client.predict("busy", rows + np.float32(world.means[0] - world.means.mean(0)), refs=refs)
    client.sync(timeout=600)
    latest = zip(refs[-LABELS:], labels[-LABELS:], strict=True)
    client.label("busy", {ref: f"class {label}" for ref, label in latest})


def cpu_seconds():
    """Of the page's server, the daemon and the browser together."""
    total, server = 0, psutil.Process()
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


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
        folder = Path(scratch)
        SourceModel.fit(rows, [f"class {label}" for label in labels]).save(folder / "model.sda")
        with (
            running_daemon(folder / "model.sda", "--stale-after", 3600) as daemon,
            LongLived(daemon.endpoint, 120) as client,
            serving_page(client, folder) as link,
            running_browser() as browser,
        ):
            populate(client, world, folder, rng)
            print("| view | median, s | slowest, s | CPU, s |\n|---|---|---|---|")
            for view, selector in VIEWS.items():
                address = f"{link}#view={view}"
                times = [time_until_usable(browser, address, selector) for _ in range(REPEATS)]
                (clock, cpu), slowest = np.median(times, axis=0), max(times)[0]
                print(f"| {view} | {clock:.2f} | {slowest:.2f} | {cpu:.2f} |", flush=True)
                if screenshots:
                    name = view.replace("&camera=", "-")
                    browser.screenshot(Path(screenshots, f"{name}.png"))
                    browser.screenshot(Path(screenshots, f"{name}-phone.png"), True, True)


if __name__ == "__main__":
    main(*sys.argv[1:])
