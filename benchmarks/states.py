"""Steady states, skipped regions and moved cameras, on H.264 videos of real parking slots.

python -m benchmarks.states DATA_FOLDER [--fast] [--keep FOLDER] [--cameras camera3]

The videos play in real time through mediamtx, `watch`, the daemon and mosquitto. `--fast` gives
their frames straight to the code that `watch` runs, with the videos' own times.
"""

import argparse
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from benchmarks import car_park
from benchmarks.tables import print_table
from harness import live
from harness.daemons import running_daemon
from harness.films import Lot, bumped, noisy, parking_lot
from harness.pictures import write_video
from streamda import Client
from streamda.cameras.answers import Shot, Tracker
from streamda.cameras.following import Follower
from streamda.cameras.moves import MoveDetector
from streamda.pictures.cameras_file import read_config
from streamda.pictures.decoding import Shown

SCORED = ("camera5", "camera9")  # The defaults were chosen on camera3.
RATE, KEY_EVERY = 2, 4  # the frames in a second, and those from one key frame to the next
BUMP, BUMP_FRAMES, BUMP_SCENE_FRAMES, TRIALS = 0.05, 16, 4, 20
STILL_SECONDS, SLOW_SECONDS = 30, 120  # before and after a slow change, and during it
TICK = 0.1  # seconds between the moments at which answers are compared with the truth


class Seen(NamedTuple):
    """What came of one camera. Times are seconds of its video."""

    raw: dict[str, list[tuple[float, str]]]  # by region
    states: dict[str, list[tuple[float, str]]]
    runs: list[bool]  # for each raw answer, whether the backbone ran
    moves: list[float]  # each report that it has moved


def nothing_seen() -> Seen:
    return Seen(defaultdict(list), defaultdict(list), [], [])


def held(lot: Lot, seconds: int) -> Iterator[Image.Image]:
    return (scene for scene in lot.scenes for _ in range(seconds * RATE))


def bumps() -> np.ndarray:
    return BUMP * np.exp(2j * np.pi * np.random.default_rng(0).random(TRIALS))


def knocked(lot: Lot) -> Iterator[Image.Image]:
    """In place and then bumped, over and over, while cars and light go on changing."""
    for number in range(2 * TRIALS * BUMP_FRAMES):
        scene = lot.scenes[number // BUMP_SCENE_FRAMES % len(lot.scenes)]
        trial, is_bumped = divmod(number // BUMP_FRAMES, 2)
        yield bumped(scene, bumps()[trial].real, bumps()[trial].imag) if is_bumped else scene


def busiest_step(lot: Lot) -> int:
    """The scene after which the most slots change."""
    return int((lot.labels[1:] != lot.labels[:-1]).sum(1).argmax())


def slow(lot: Lot, kind: str) -> Iterator[Image.Image]:
    """One scene becomes the next: under a fading light, or behind an edge that creeps across."""
    before, after = (np.float32(x) for x in lot.scenes[busiest_step(lot) :][:2])
    slot = next(iter(lot.boxes.values()))[2]
    for number in range((2 * STILL_SECONDS + SLOW_SECONDS) * RATE):
        done = np.clip((number / RATE - STILL_SECONDS) / SLOW_SECONDS, 0, 1)
        if kind == "dusk":
            pixels = (before + done * (after - before)) * (1 - done / 2)
        else:
            pixels = np.where(
                np.arange(before.shape[1])[:, None] % slot < done * slot, after, before
            )
        yield Image.fromarray(pixels.astype(np.uint8))


def write_config(
    folder: Path, sources: dict[str, str], lots: dict[str, Lot], more: str = ""
) -> Path:
    """A video is watched by default and, unless it is knocked, also with no region skipped."""
    lines = [more]
    for video, source in sources.items():
        for name in [video] if "knocked" in video else [video, f"{video}-every"]:
            lines += [f"[cameras.{name}]", f'source = "{source}"', f"rate = {5 * RATE}"]
            lines += [f"regions.{x} = {box}" for x, box in lots[video.split("-")[0]].boxes.items()]
            lines += ["state.max_age = 0", "fixed = false"] * (name != video)
    (folder / "cameras.toml").write_text("\n".join(lines))
    return folder / "cameras.toml"


def play_live(
    videos: dict[str, Path], lots: dict[str, Lot], endpoint: str, folder: Path
) -> dict[str, Seen]:
    with ExitStack() as stack:
        port = stack.enter_context(live.rtsp_server(folder))
        broker = stack.enter_context(live.broker(folder))
        messages = stack.enter_context(live.subscriber(broker))
        sources = {x: live.rtsp_address(port, x) for x in videos}
        outputs = f'mqtt = {{broker = "127.0.0.1:{broker}", raw = true}}\ncrops.folder = "crops"'
        stack.enter_context(
            live.running_watch(write_config(folder, sources, lots, outputs), endpoint)
        )
        began, lengths = time.time() + 25, {}  # `watch` needs a moment to load its backbone.
        time.sleep(20)
        for name, path in videos.items():
            stack.enter_context(live.RtspCamera(path, port, name, began))
            with av.open(path) as file:
                lengths[name] = file.streams.video[0].frames / RATE
        time.sleep(began + max(lengths.values()) - time.time())

    seen: dict[str, Seen] = defaultdict(nothing_seen)
    for message in messages:
        if message.topic.endswith(("/raw", "/state")):
            result = json.loads(message.text)
            own, length = seen[result["camera"]], lengths[result["camera"].removesuffix("-every")]
            if message.topic.endswith("/state"):
                own.states[result["region"]].append((message.time - began, result["label"]))
            elif (second := live.seconds_of(result["time"]) - began) < length:
                own.raw[result["region"]].append((second, result["label"]))
                own.runs.append(not result["kept"])
    log = (folder / "watch.log").read_text()
    for moment, name in re.findall(r'^(\S+) .*camera moved camera="(.*?)"', log, re.MULTILINE):
        seen[name].moves.append(live.seconds_of(moment) - began)
    return seen


def play_fast(
    videos: dict[str, Path], lots: dict[str, Lot], endpoint: str, folder: Path
) -> dict[str, Seen]:
    config = read_config(write_config(folder, {x: str(path) for x, path in videos.items()}, lots))
    seen: dict[str, Seen] = defaultdict(nothing_seen)
    with (
        Client(endpoint, 60) as client,
        Client(endpoint, 60) as other,
        closing(Follower(config, other)) as follower,
    ):
        follower.start(Event())
        for name, camera in config.cameras.items():
            tracker, moves = Tracker(name, camera), MoveDetector(camera, folder / name)
            own, boxes = seen[name], lots[name.split("-")[0]].boxes
            with av.open(camera.source) as file:
                for decoded in file.decode(video=0):
                    frame, had_moved = Shown(decoded), moves.view.move
                    frame.arrived = now = decoded.time
                    if camera.fixed:
                        moves.look(frame, boxes, now)
                    if moves.view.move and not had_moved:
                        own.moves.append(now)
                    crops = tracker.look(frame, boxes, follower.served[name])
                    refs = {region: f"{region}-{now}" for region in crops}
                    shot = Shot(frame, datetime.fromtimestamp(now, UTC), crops, refs)
                    results, changes = tracker.answer(shot, client, follower)
                    client.sync(name)
                    for result in results:
                        own.raw[result.region].append((now, result.label))
                        own.runs.append(not result.kept)
                    for change in changes:
                        own.states[change.region].append((now, change.label))
    return seen


def timeline(events: dict[str, list[tuple[float, str]]], ticks: int) -> np.ndarray:
    """Regions × ticks: the label that stood at each moment. The first one counts from the start."""
    rows = []
    for own in events.values():
        times, labels = zip(*own, strict=True)
        latest = np.searchsorted(times, TICK * (np.arange(ticks) + 0.5), "right") - 1
        rows.append(np.array(labels)[latest.clip(0)])
    return np.array(rows)


def tally(shown: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """False changes, true changes shown within 5 s, true changes, and wrong and unsure ticks.

    Every change is false, also to or from `unsure`, except the first that shows a true change.
    """
    false, quick, true = np.count_nonzero(shown[:, 1:] != shown[:, :-1]), 0, 0
    for own, right in zip(shown, truth, strict=True):
        starts = np.flatnonzero(right[1:] != right[:-1]) + 1
        for start, end in zip(starts, [*starts[1:], len(right)], strict=False):
            agrees, true = np.flatnonzero(own[start:end] == right[start]), true + 1
            if len(agrees):
                quick += agrees[0] * TICK <= 5
                false -= own[start + agrees[0] - 1] != right[start]
    unsure = shown == "unsure"
    return np.array(
        [false, quick, true, ((shown != truth) & ~unsure).sum(), unsure.sum(), shown.size]
    )


def report_states(seen: dict[str, Seen], lots: dict[str, Lot], seconds: int) -> None:
    ways = {
        "every frame's answer": ("-every", "raw"),
        "kept answers": ("", "raw"),
        "steady state": ("", "states"),
    }
    rows = []
    for cameras in [[name] for name in lots] + [list(lots)] * (len(lots) > 1):
        for way, (suffix, field) in ways.items():
            own = [seen[f"{name}-held{seconds}{suffix}"] for name in cameras]
            truths = [np.repeat(lots[x].labels.T, round(seconds / TICK), 1) for x in cameras]
            false, quick, true, wrong, unsure, ticks = sum(
                tally(timeline(getattr(each, field), truth.shape[1]), truth)
                for each, truth in zip(own, truths, strict=True)
            )
            runs = np.concatenate([each.runs for each in own]).mean()
            shares = f"{wrong / ticks:.2%}", f"{unsure / ticks:.1%}", f"{runs:.1%}"
            rows.append([", ".join(cameras), way, false, f"{quick} of {true}", *shares])
    heads = "false changes", "true changes within 5 s", "time wrong", "time unsure", "backbone runs"
    print_table(["camera", "", *heads], rows)


def report_slow(seen: dict[str, Seen], lots: dict[str, Lot]) -> None:
    def settled(name: str, lot: Lot) -> np.ndarray:
        """For each slot that changes, the second from which it is right to the end, or NaN."""
        before, after = lot.labels[busiest_step(lot) :][:2]
        shown = timeline(seen[name].states, round((2 * STILL_SECONDS + SLOW_SECONDS) / TICK))
        wrong = (shown != after[:, None])[before != after]
        return np.where(wrong[:, -1], np.nan, TICK * (wrong * np.arange(wrong.shape[1])).max(1))

    rows = []
    for kind in ("dusk", "creep"):
        kept, every = (
            np.concatenate([settled(f"{name}-{kind}{suffix}", lot) for name, lot in lots.items()])
            for suffix in ("", "-every")
        )
        counts = len(kept), np.isfinite(every).sum(), np.isfinite(kept).sum()
        later = (f"{summary(kept - every):.1f}" for summary in (np.nanmedian, np.nanmax))
        rows.append([kind, *counts, *later])
    heads = "slots that change", "shown from every frame", "by default", "median s later", "most"
    print_table(["slow change", *heads], rows)


def report_moves(seen: dict[str, Seen], lots: dict[str, Lot]) -> None:
    rows = []
    for name in lots:
        frames, others = {}, 0
        unmoved = sum(len(own.moves) for x, own in seen.items() if re.match(f"{name}-[^k]", x))
        for second in seen[f"{name}-knocked"].moves:
            trial, frame = divmod(int(second * RATE) - BUMP_FRAMES, 2 * BUMP_FRAMES)
            if 0 <= trial < TRIALS and frame < 10:
                frames[trial] = frame + 1
            elif trial < TRIALS:  # A live video starts again after its last trial.
                others += 1
        median = np.median(list(frames.values()))
        rows.append([name, f"{len(frames)} of {TRIALS}", median, others, unmoved])
    heads = "bumps reported within 10 frames", "median frames", "other reports"
    print_table(["camera", *heads, "reports in the other videos"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    car_park.add_arguments(parser)
    parser.add_argument("--cameras", nargs="+", default=SCORED)
    parser.add_argument("--parts", nargs="+", default=["states", "slow", "moves"])
    parser.add_argument("--seconds", type=int, default=10, help="for which each scene is held")
    parser.add_argument("--fast", action="store_true", help="without the servers and the waits")
    parser.add_argument("--observe-only", action="store_true", help="one model answers both ways")
    arguments = parser.parse_args()
    parts = arguments.parts
    with car_park.prepared(arguments.data, arguments.keep) as park:
        lots = {name: parking_lot(park.pictures / name) for name in arguments.cameras}
        films = {}
        for name, lot in lots.items():
            if "states" in parts:
                films[f"{name}-held{arguments.seconds}"] = held(lot, arguments.seconds)
            if "slow" in parts:
                films |= {f"{name}-{kind}": slow(lot, kind) for kind in ("dusk", "creep")}
            if "moves" in parts:
                films[f"{name}-knocked"] = knocked(lot)
        videos = {name: park.videos / f"{name}.mp4" for name in films}
        for name, path in videos.items():
            if not path.exists():
                rng = np.random.default_rng(0)
                frames = (noisy(frame, rng, car_park.NOISE) for frame in films[name])
                write_video(path, frames, RATE, KEY_EVERY, crf="23")
        with running_daemon(park.model, *["--observe-only"] * arguments.observe_only) as daemon:
            play = play_fast if arguments.fast else play_live
            seen = play(videos, lots, daemon.endpoint, park.scratch)
    if "states" in parts:
        report_states(seen, lots, arguments.seconds)
    if "slow" in parts:
        report_slow(seen, lots)
    if "moves" in parts:
        report_moves(seen, lots)


if __name__ == "__main__":
    main()
