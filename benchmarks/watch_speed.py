"""Regions that one CPU-second answers: `watch` and its daemon, against a hand-written loop.

python -m benchmarks.watch_speed DATA_FOLDER [--keep FOLDER] [--regions 10] [--key-seconds 1]

`watch` reads several cameras from mediamtx in real time. The loops read the same video from its
file, which spares them the network's cost. Since `watch` gains most by decoding only key frames,
one of the loops does that too.
"""

import argparse
import json
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import av
import numpy as np
import onnxruntime
import psutil
from PIL import Image

from benchmarks import car_park
from benchmarks.tables import print_table
from harness import live
from harness.archives import PARKING_CAMERAS
from harness.daemons import running_daemon, wait_for
from harness.films import parking_lot
from harness.mobilenet import SIDE, write_mobilenet
from harness.pictures import tile, write_video

FRAME_RATE, SECONDS = 25, 20  # of each video. One frame a second gets answers.
STREAMS = {"1080p": ((1920, 1080), "4M"), "360p": ((640, 360), "512k")}  # size, and bits a second
COLUMNS, ROWS = 5, 6  # of the slots in a frame
ARRIVAL, DEPARTURE = 4.5, 15.5  # the seconds at which the quiet video's first slot changes
WARM_SECONDS = 12
# Frigate's defaults: the height at which it compares frames, and the grey levels and pixels that
# must differ.
MOTION_HEIGHT, MOTION_LEVELS, MOTION_PIXELS = 100, 30, 10

# Makes `watch` log the CPU time that its decoders have taken so far, when it gets a signal.
TIMED_DECODING = """
import signal, sys, time
from streamda.pictures.decoding import Decoder
decode, spent = Decoder.decode, []
def timed(*arguments):
    began = time.thread_time()
    frames = decode(*arguments)
    spent.append(time.thread_time() - began)
    return frames
Decoder.decode = timed
signal.signal(signal.SIGUSR1, lambda *_: print(f"decoding={sum(spent)};", file=sys.stderr))
"""


class Cost(NamedTuple):
    answers: int  # one for each region of each frame that was answered
    runs: int  # crops that went through the network
    seconds: float  # of CPU time
    decoding: float  # the part of those seconds
    camera_seconds: float  # of video
    delays: Sequence[float] = ()  # the seconds after which each change of the first slot showed


def film(pictures: Path, size: tuple[int, int], kind: str) -> Iterator[Image.Image]:
    """The slots of three cameras in one frame, under a sensor's noise.

    In the quiet video one car comes and goes. In the other, each second fades into another scene.
    """
    lots = [parking_lot(pictures / name) for name in PARKING_CAMERAS]
    rng = np.random.default_rng(0)

    def scene(number: int) -> Image.Image:
        return tile([lot.scenes[number] for lot in lots], 1)[0].resize(size)

    empty, full = (scene(np.argmax(lots[0].labels[:, 0] == label)) for label in ("free", "busy"))
    parked = empty.copy()
    parked.paste(full.crop(slots(size)[0]))
    scenes = [scene(number) for number in rng.permutation(len(lots[0].scenes))[:SECONDS]]
    values = 3 * size[0] * size[1]
    noise = np.rint(car_park.NOISE * rng.standard_normal(2 * values)).astype(np.int16)
    for number in range(SECONDS * FRAME_RATE):
        second, part = divmod(number, FRAME_RATE)
        if kind == "quiet":
            clean = parked if ARRIVAL < number / FRAME_RATE < DEPARTURE else empty
        else:
            clean = Image.blend(scenes[second - 1], scenes[second], part / FRAME_RATE)
        fresh = noise[rng.integers(values) :][:values].reshape(size[1], size[0], 3)
        yield Image.fromarray((np.asarray(clean) + fresh).clip(0, 255).astype(np.uint8))


def slots(size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    width, height = size[0] // COLUMNS, size[1] // ROWS
    corners = product(range(0, size[1], height), range(0, size[0], width))
    return [(left, top, left + width, top + height) for top, left in corners]


class MotionTest:
    """Compares a small copy of each frame's luma with that of the frame that was tested before."""

    def __init__(self) -> None:
        self._last = None

    def moving(self, frame: av.VideoFrame, boxes: list) -> list:
        plane, step = frame.planes[0], frame.height // MOTION_HEIGHT
        size = frame.width, frame.height
        luma = Image.frombuffer("L", size, plane, "raw", "L", plane.line_size, 1)
        last, self._last = self._last, np.asarray(luma.reduce(step), np.int16)
        if last is None:
            return []
        changed = Image.fromarray(np.abs(self._last - last) > MOTION_LEVELS)
        parts = (changed.crop([side // step for side in box]) for box in boxes)
        return [x for x, part in zip(boxes, parts, strict=True) if np.sum(part) >= MOTION_PIXELS]


def classifier(network: Path):
    """Return a function that runs the network on one thread, at its fastest batch size."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options)

    def classify(crops: list[np.ndarray], batch: int) -> float:
        began = time.process_time()
        for start in range(0, len(crops), batch):
            session.run(None, {"x": np.stack(crops[start : start + batch])})[0].argmax(1)
        return time.process_time() - began

    trial = list(np.random.default_rng(0).integers(256, size=(30, SIDE, SIDE, 3), dtype=np.uint8))
    best = min([1, 5, 30] * 2, key=lambda batch: classify(trial, batch))
    return lambda crops: classify(crops, best)


def run_loop(
    video: Path, boxes: list, classify, motion: MotionTest | None, only_keys: bool = False
) -> Cost:
    """Answer one decoded frame a second, and convert it only if it has a region to classify."""
    answers, runs, answering, began = 0, 0, 0.0, time.process_time()
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        packets = (x for x in container.demux(video=0) if x.is_keyframe or not only_keys)
        for frame in (frame for packet in packets for frame in packet.decode()):
            if round(frame.time * FRAME_RATE) % FRAME_RATE:
                continue
            answers, decoded = answers + len(boxes), time.process_time()
            if due := motion.moving(frame, boxes) if motion else boxes:
                picture = Image.fromarray(frame.to_ndarray(format="rgb24", threads=1))
                crops = (picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, x) for x in due)
                classify([np.asarray(crop) for crop in crops])
            runs += len(due)
            answering += time.process_time() - decoded
    seconds = time.process_time() - began
    return Cost(answers, runs, seconds, seconds - answering, SECONDS)


def run_watch(
    video: Path, boxes: list, model: Path, cameras: int, seconds: int, setting: str = ""
) -> Cost:
    """Measure `watch` and a daemon of its own, once both have warmed up."""

    def reading() -> np.ndarray:
        """The time, the CPU time of all processes, and the CPU time of decoding."""
        earlier = len(logged())
        times = [process.cpu_times() for process in processes]
        now = time.time()
        watch.send_signal(signal.SIGUSR1)
        decoding = wait_for(lambda: logged()[earlier:])[0]
        return np.array([now, sum(each.user + each.system for each in times), float(decoding)])

    def logged() -> list[str]:
        return re.findall("decoding=(.*?);", (folder / "watch.log").read_text())

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        port, lines = stack.enter_context(live.rtsp_server(folder)), ['results = "results.jsonl"']
        # The cameras are out of step, as real ones are.
        starts = {f"lot{n}": time.time() - n * SECONDS / (cameras + 0.3) for n in range(cameras)}
        for name, began in starts.items():
            stack.enter_context(live.RtspCamera(video, port, name, began))
            lines += [f"[cameras.{name}]", f'source = "{live.rtsp_address(port, name)}"', setting]
            lines += [f"regions.slot{slot} = {list(box)}" for slot, box in enumerate(boxes)]
        (config := folder / "cameras.toml").write_text("\n".join(lines))
        (results := folder / "results.jsonl").touch()
        daemon = stack.enter_context(running_daemon(model))
        watch = stack.enter_context(live.running_watch(config, daemon.endpoint, TIMED_DECODING))
        wait_for(results.read_text, 180)
        time.sleep(WARM_SECONDS)
        processes = [psutil.Process(watch.pid), *daemon.processes().values()]
        first = reading()
        time.sleep(seconds)
        last = reading()
        time.sleep(1)  # for the last frames' answers
        written = list(map(json.loads, results.read_text().split("\n")[:-1]))
        own = [each for each in written if first[0] <= live.seconds_of(each["time"]) < last[0]]
    elapsed, spent, decoding = last - first
    runs = sum(not each["kept"] for each in own)
    shown = list(delays(written, starts, first[0], last[0]))
    return Cost(len(own), runs, spent, decoding, cameras * elapsed, shown)


def delays(
    results: list[dict], starts: dict[str, float], first: float, last: float
) -> Iterator[float]:
    """Yield the seconds from each arrival or departure of the quiet video's car to its state."""
    for name, began in starts.items():
        own = (x for x in results if (x["camera"], x["region"]) == (name, "slot0"))
        for before, after in pairwise(own):
            is_measured = first <= live.seconds_of(after["time"]) < last
            if is_measured and before["state"] != after["state"] != "unsure":
                happened = began + (ARRIVAL if after["state"] == "busy" else DEPARTURE)
                yield (live.seconds_of(after["time"]) + after["lag"] - happened) % SECONDS


def describe(cost: Cost, loops: Iterable[Cost], regions: int) -> list[str]:
    own, *peers = (each.answers / each.seconds for each in (cost, *loops))
    return [
        f"{cost.answers / regions / cost.camera_seconds:.2f}",
        f"{cost.runs / cost.answers:.0%}",
        f"{own:,.0f}",
        *(f"{own / peer:.1f}" for peer in peers),
        f"{2 * cost.camera_seconds / cost.seconds:.0f}",
        f"{cost.decoding / cost.seconds:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    car_park.add_arguments(parser)
    parser.add_argument("--streams", nargs="+", default=list(STREAMS), choices=STREAMS)
    parser.add_argument("--videos", nargs="+", default=["quiet", "changing"])
    parser.add_argument("--key-seconds", type=int, default=2, help="between two key frames")
    parser.add_argument("--regions", type=int, default=COLUMNS * ROWS, help="of each camera")
    parser.add_argument("--cameras", type=int, default=4, help="that `watch` reads at once")
    parser.add_argument("--seconds", type=int, default=2 * SECONDS, help="for which it is measured")
    arguments, rows = parser.parse_args(), []
    with car_park.prepared(arguments.data, arguments.keep) as park:
        classify = classifier(write_mobilenet(park.scratch / "mobilenet.onnx"))
        for stream, kind in product(arguments.streams, arguments.videos):
            (size, bits), key_every = STREAMS[stream], arguments.key_seconds * FRAME_RATE
            if not (video := park.videos / f"{stream}-{kind}-{key_every}.mp4").exists():
                options = {"crf": "23", "maxrate": bits, "bufsize": bits, "sc_threshold": "0"}
                write_video(
                    video, film(park.pictures, size, kind), FRAME_RATE, key_every, **options
                )
            boxes = slots(size)[: arguments.regions]
            loops = {
                "plain loop": run_loop(video, boxes, classify, None),
                "gated loop": run_loop(video, boxes, classify, MotionTest()),
                "gated, key frames": run_loop(video, boxes, classify, MotionTest(), only_keys=True),
            }
            measure = partial(
                run_watch, video, boxes, park.model, arguments.cameras, arguments.seconds
            )
            ways = loops | {"`watch`": (own := measure())}
            if kind == "quiet" and arguments.key_seconds > 1:  # By default, it then skips turns.
                ways["`watch`, `rate = 1`"] = measure("rate = 1")
            if kind == "quiet":
                true = 2 * arguments.cameras * arguments.seconds // SECONDS
                shown = f"{len(own.delays)} of {true} changes of state"
                print(f"{stream}: {shown}, after at most {max(own.delays, default=np.nan):.1f} s")
            for way, cost in ways.items():
                rows.append([f"{stream}, {kind}", way, *describe(cost, loops.values(), len(boxes))])
    heads = "frames answered a second", "network runs", "regions a CPU-second"
    ratios = "× plain", "× gated", "× key frames"
    print_table(["video", "", *heads, *ratios, "cameras on two cores", "decoding"], rows)


if __name__ == "__main__":
    main()
