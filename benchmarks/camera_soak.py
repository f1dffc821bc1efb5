"""Soak `watch` while its cameras, its broker and its daemon are cut, stalled and fed damaged data.

Each camera shows a pattern of red and blue regions that names the second in which the frame was
taken. So an answer from an old frame shows as an old pattern, and one from a broken frame as a
pattern that the camera never showed. It needs mediamtx and mosquitto, and exits with 1 if a check
fails.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.stress.rig import Check, all_of, none_of, print_checks, some_of
from harness import live
from harness.daemons import fetch, running_daemon, wait_for
from harness.links import Link
from harness.pictures import picture, tile, tiny_backbone, write_video
from streamda import SourceModel
from streamda.pictures.backbone.loading import Choice, open_backbone

CLASSES = ("free", "busy")
REGIONS, SIDE, FRAMES_A_SECOND = 12, 160, 10
LOOP_SECONDS = 60  # of the video, each with a pattern of its own
DATING_SECONDS = 2  # by which a frame may be older than its result says
OFFLINE_SECONDS = 10  # the default `timeout`
LONG_SECONDS, SHORT_SECONDS = 16, 6  # of a fault: over and under the time-out
RECOVERY_SECONDS = 60
PERIODS, ALLOWED_GROWTH, SPARE_DESCRIPTORS = 4, 0.05, 4


class Site:
    """The cameras, their RTSP server, the broker and the daemon, each behind a link to `watch`."""

    def __init__(self, stack: ExitStack, folder: Path, cameras: int, seed: int) -> None:
        self._folder, self._chance = folder, random.Random(seed)
        self.names = [f"camera-{number}" for number in range(cameras)]
        self.patterns, boxes = _write_inputs(folder, np.random.default_rng(seed))
        self.began, self._metrics_port = time.time(), live.free_port()
        self.ports = {part: live.free_port() for part in ("cameras", "broker", "daemon")}
        self.links = {x: stack.enter_context(closing(Link(p))) for x, p in self.ports.items()}
        self._running = {part: stack.enter_context(ExitStack()) for part in self.ports}
        for part in self.ports:
            self._start(part)
        regions = ", ".join(f"{number} = {box}" for number, box in enumerate(boxes))
        source = partial(live.rtsp_address, self.links["cameras"].port)
        (folder / "cameras.toml").write_text(
            f'backbone = "tiny.onnx"\nresults = "results.jsonl"\n'
            f'metrics = "127.0.0.1:{self._metrics_port}"\n'
            'crops = {folder = "crops", megabytes = 20}\n'
            f'mqtt.broker = "127.0.0.1:{self.links["broker"].port}"\n'
            # Half of the cameras are read at their key frames alone, and half between them too.
            + "".join(
                f'[cameras.{name}]\nsource = "{source(name)}"\nrate = {1 + number % 2}\n'
                f"regions = {{{regions}}}\n"
                for number, name in enumerate(self.names)
            )
        )
        endpoint = f"tcp://127.0.0.1:{self.links['daemon'].port}"
        process = stack.enter_context(live.running_watch(folder / "cameras.toml", endpoint))
        self.watch, self.log = psutil.Process(process.pid), folder / "watch.log"

    def _start(self, part: str) -> None:
        enter, port = self._running[part].enter_context, self.ports[part]
        if part == "cameras":
            enter(live.rtsp_server(self._folder, port, readTimeout="60s"))
            camera = partial(live.RtspCamera, self._folder / "clock.ts", port, began=self.began)
            self._cameras = [enter(camera(name)) for name in self.names]
        elif part == "broker":
            enter(live.broker(self._folder, port))
        else:
            files, state = (self._folder / "model.sda", "--bind"), self._folder / "state"
            self.daemon = enter(running_daemon(*files, f"tcp://127.0.0.1:{port}", state=state))

    def processes(self, part: str) -> list[psutil.Process]:
        if part == "daemon":
            return list(self.daemon.processes().values())
        name = "mediamtx" if part == "cameras" else "mosquitto"
        return [child for child in psutil.Process().children() if child.name() == name]

    def faults(self) -> dict:
        """Each fault by what it hits and its kind, as a function that gives a context manager."""
        harms = {"send nothing": lambda content: b"", "send damaged frames": self._damaged}
        faults = {("cameras", kind): partial(self._harmed, harm) for kind, harm in harms.items()}
        faults["cameras", "lose some frames"] = partial(self._harmed, self._sometimes_damaged)
        for part in self.ports:
            faults[part, "killed"] = partial(self._killed, part)
            faults[part, "stopped"] = partial(self._stopped, part)
            faults[part, "link stalled"] = partial(self._linked, part, "stalled")
            faults[part, "link damaged"] = partial(self._linked, part, "damaged")
        return faults

    def _damaged(self, content: bytes) -> bytes:
        """The frame's last slice is cut short, or goes on as noise."""
        start = content.rfind(b"\0\0\1") + 4
        keep = start + int((len(content) - start) * self._chance.uniform(0.1, 0.6))
        noise = self._chance.randbytes(len(content) - keep).replace(b"\0", b"\1")
        return content[:keep] + self._chance.choice([b"", noise])

    def _sometimes_damaged(self, content: bytes) -> bytes:
        return self._chance.choices([content, b"", self._damaged(content)], [18, 1, 1])[0]

    @contextmanager
    def _harmed(self, harm):
        for camera in self._cameras:
            camera.harm = harm
        yield
        for camera in self._cameras:
            camera.harm = None

    @contextmanager
    def _killed(self, part: str):
        for process in self.processes(part):
            process.kill()
        self._running[part].close()
        yield
        self._start(part)

    @contextmanager
    def _stopped(self, part: str):
        with ExitStack() as stack:
            for process in self.processes(part):
                process.suspend()
                stack.callback(process.resume)
            yield

    @contextmanager
    def _linked(self, part: str, fault: str):
        self.links[part].fault = fault
        yield
        self.links[part].fault = None

    def metric(self, name: str) -> np.ndarray:
        """One value for each camera."""
        with fetch(f"http://127.0.0.1:{self._metrics_port}/metrics", timeout=60) as response:
            families = text_string_to_metric_families(response.read().decode())
        return np.array([x.value for f in families for x in f.samples if x.name == name])

    def recovers(self) -> bool:
        """Whether all cameras soon get new answers, and the broker gets new states of them all."""

        def is_well() -> bool:
            time.sleep(0.5)
            frames = self.metric("streamda_watch_frames_total")
            last = {message.topic: message.text for message in list(messages)}
            available = [text for topic, text in last.items() if topic.endswith("/availability")]
            states = [json.loads(text) for topic, text in last.items() if topic.endswith("/state")]
            changed = {
                state["camera"] for state in states if live.seconds_of(state["time"]) > began
            }
            is_available = available == ["online"] * (len(self.names) + 1)
            return is_available and (frames > before + 1).all() and changed == set(self.names)

        began, before = time.time(), self.metric("streamda_watch_frames_total")
        with live.subscriber(self.ports["broker"]) as messages, suppress(TimeoutError):
            return wait_for(is_well, RECOVERY_SECONDS)
        return False


def _write_inputs(folder: Path, rng: np.random.Generator) -> tuple[list[tuple], list[list[int]]]:
    """Write the backbone, the model and the video. Return each second's labels, and the boxes."""
    backbone = open_backbone(Choice(str(tiny_backbone(folder / "tiny.onnx"))))
    labels = CLASSES * 200
    rows = backbone.embed([backbone.resize(picture(label, rng)) for label in labels])
    SourceModel.fit(rows, labels, extractor=str(backbone.extractor)).save(folder / "model.sda")
    codes = rng.choice(2**REGIONS, LOOP_SECONDS, replace=False)
    patterns = [tuple(CLASSES[code >> bit & 1] for bit in range(REGIONS)) for code in codes]
    scenes = [tile([picture(x, rng, (SIDE, SIDE)) for x in pattern], 4) for pattern in patterns]
    frames = [frame for frame, _ in scenes for _ in range(FRAMES_A_SECOND)]
    # The pattern changes between two key frames, so that a lost frame leaves an old one showing.
    frames = frames[3:] + frames[:3]
    write_video(folder / "clock.ts", frames, FRAMES_A_SECOND, FRAMES_A_SECOND, sc_threshold="0")
    return patterns, scenes[0][1]


def judge_answers(results: Path, site: Site) -> list[Check]:
    frames, lags = defaultdict(dict), {}
    with results.open() as lines:
        for result in (json.loads(line) for line in lines if line.endswith("\n")):
            key = result["camera"], result["time"]
            frames[key][int(result["region"])], lags[key] = result["label"], result["lag"]
    second_of = {pattern: second for second, pattern in enumerate(site.patterns)}
    broken, stale, ages = 0, 0, [0.0]
    for key, labels in frames.items():
        pattern = tuple(labels.get(region) for region in range(REGIONS))
        if pattern not in second_of:
            broken += 1
            continue
        # The time since the camera last showed that pattern, which is under 0 while it shows it.
        since = (live.seconds_of(key[1]) - site.began - second_of[pattern] + 1) % LOOP_SECONDS - 1.7
        stale += since > DATING_SECONDS
        ages.append(since + lags[key])
    return [
        some_of("frames answered", len(frames)),
        none_of("answers from a broken frame", broken),
        none_of(f"answers from a frame over {DATING_SECONDS} s older than they say", stale),
        Check("oldest frame at its answer", f"{max(ages):.1f} s", max(ages) <= OFFLINE_SECONDS),
    ]


def judge_growth(samples: list[dict[str, tuple[float, int]]]) -> list[Check]:
    """Compare the medians of later periods with the second one's. The first period warms up."""
    checks = []
    for whose in samples[0]:
        periods = np.array_split([sample[whose] for sample in samples], min(PERIODS, len(samples)))
        medians = np.array([np.median(period, 0) for period in periods[len(periods) > 1 :]])
        (memory, descriptors), (most_memory, most_descriptors) = medians[0], medians.max(0)
        checks += [
            Check(
                f"memory of {whose}",
                f"{memory:.0f} MB, then at most {most_memory:.0f}",
                most_memory <= (1 + ALLOWED_GROWTH) * memory,
            ),
            Check(
                f"descriptors of {whose}",
                f"{descriptors:.0f}, then at most {most_descriptors:.0f}",
                most_descriptors <= descriptors + SPARE_DESCRIPTORS,
            ),
        ]
    return checks


def soak(site: Site, minutes: float) -> list[Check]:
    """Apply the faults in turn, long ones in the first round and short ones in the next."""
    wait_for(lambda: "watching" in site.log.read_text(), 180)
    recovered, noticed, samples = [site.recovers()], [], []
    turns = [
        (x, seconds) for seconds in (LONG_SECONDS, SHORT_SECONDS) for x in site.faults().items()
    ]
    end = time.monotonic() + 60 * minutes
    for ((part, kind), fault), seconds in cycle(turns):
        if time.monotonic() > end:
            break
        with fault():
            time.sleep(seconds)
            online = site.metric("streamda_watch_online").sum()
        if seconds == LONG_SECONDS and part != "broker" and kind != "lose some frames":
            noticed.append(not online)
        ended = time.monotonic()
        recovered.append(site.recovers())
        outcome = f"back after {time.monotonic() - ended:.0f} s" if recovered[-1] else "NOT BACK"
        outcome += f"; watch takes {site.watch.memory_info().rss / 1e6:.0f} MB"
        print(f"{part}: {kind} for {seconds} s; {online:.0f} online; {outcome}", file=sys.stderr)
        families = {"watch": [site.watch], "the daemon": site.processes("daemon")}
        samples.append(
            {
                whose: np.sum([(p.memory_info().rss / 1e6, p.num_fds()) for p in family], 0)
                for whose, family in families.items()
            }
        )
    return [
        all_of("faults after which all cameras and their MQTT states came back", recovered[1:]),
        all_of("long faults during which all cameras went offline", noticed),
        some_of("frames dropped", site.metric("streamda_watch_dropped_frames_total").sum()),
        none_of("tracebacks in the log", site.log.read_text().count("Traceback")),
        *judge_growth(samples),
    ]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.camera_soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="6 reach each fault once")
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0, help="of the patterns and the damage")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave logs and results")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = (
            options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ).resolve()
        folder.mkdir(exist_ok=not options.keep)
        os.environ["STREAMDA_CACHE"] = str(folder / "cache")
        site = Site(stack, folder, options.cameras, options.seed)
        checks = soak(site, options.minutes)
        checks = judge_answers(folder / "results.jsonl", site) + checks
    return int(print_checks("what", checks))


if __name__ == "__main__":
    sys.exit(main())
