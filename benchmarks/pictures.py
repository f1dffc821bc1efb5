"""Real parking pictures through the front door: backbones, `embed`, and `watch` on live cameras.

python -m benchmarks.pictures DATA_FOLDER backbones | embed | watch
"""

import argparse
import csv
import json
import os
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import psutil
from PIL import Image

from benchmarks.processes import run_streamda
from benchmarks.tables import print_table
from harness import live
from harness.archives import PARKING_CAMERAS, PARKING_SOURCE, unpack
from harness.daemons import running_daemon
from harness.films import parking_lot
from harness.fleets import accuracy, answers
from harness.pictures import write_video
from streamda import Adapter, SourceModel
from streamda.pictures import folders
from streamda.pictures.backbone import hub
from streamda.pictures.backbone.loading import DEFAULT, Choice, open_backbone
from streamda.pictures.backbone.network import cores
from streamda.pictures.backbone.preprocessing import read_size
from streamda.pictures.embedding import Sampling, embed_files
from streamda.pictures.stills import read_picture

BACKBONES = (DEFAULT, replace(DEFAULT, size="56"), Choice("microsoft/resnet-50"))
FRAMES_A_SECOND, SCENE_SECONDS, SCENES = 10, 2, 60
OUTAGE = (40, 70)  # seconds, for the first camera
BITS, BIT_SIZE = 11, (13, 5)  # a frame's number, along the top of its first region
# Adds so many seconds to the backbone's work on each picture.
SLOWED = """
import time
from streamda.pictures.backbone.network import Backbone
embed = Backbone.embed
Backbone.embed = lambda self, pictures: time.sleep({} * len(pictures)) or embed(self, pictures)
"""


def compare_backbones(pictures: Path, _: argparse.Namespace) -> None:
    """Each camera as the source of the other three."""

    def row(choice: Choice) -> list[object]:
        backbone, domains = open_backbone(choice), []
        for folder in (pictures / name for name in (PARKING_SOURCE, *PARKING_CAMERAS)):
            files, _ = folders.in_order_taken(folder, folders.contents(folder).files)
            embedded = embed_files(folder, files, backbone, Sampling())
            domains.append((embedded.features, np.array([f.parent.name for f in embedded.files])))
        batch = [backbone.resize(read_picture(folder / file)) for file in files[:32]]
        began = time.process_time()
        backbone.embed(batch)
        cost = 1000 * (time.process_time() - began) / len(batch)
        scores = [
            (accuracy(model.predict(rows), labels), accuracy(answers(Adapter(model), rows), labels))
            for source in domains
            for model in [SourceModel.fit(*source)]
            for rows, labels in domains
            if rows is not source[0]
        ]
        return [backbone.extractor, f"{cost:.0f}", *(f"{x:.1f}" for x in np.mean(scores, 0))]

    print_table(["backbone", "CPU ms a picture", "source model", "adapted"], map(row, BACKBONES))


def time_embed(pictures: Path, _: argparse.Namespace) -> None:
    """The whole command with an empty cache, against onnxruntime at its best batch size."""
    backbone = open_backbone(DEFAULT)
    path = hub.exported(DEFAULT.backbone, read_size(DEFAULT.size))
    files = folders.contents(pictures).files
    resized = np.stack([backbone.resize(read_picture(pictures / file)) for file in files[:192]])
    inputs = backbone.extractor.preprocessing.normalise(resized.transpose(0, 3, 1, 2)).copy()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(path, options)

    def bare(size: int) -> float:
        session.run(None, {"pixels": inputs[:size]})
        began = time.perf_counter()
        for start in range(0, len(inputs), size):
            session.run(None, {"pixels": inputs[start : start + size]})
        return len(inputs) / (time.perf_counter() - began)

    def command() -> float:
        began = time.perf_counter()
        run_streamda("embed", pictures, "--backbone", path, "--whole", "--labels", 2, "-o", output)
        return len(files) / (time.perf_counter() - began)

    output = pictures.parent / "all.npz"
    os.environ["STREAMDA_CACHE"] = str(pictures.parent / "cache")
    before = max(map(bare, (4, 16, 64)))
    first, second = command(), command()
    best = max(before, *map(bare, (4, 16, 64)))
    rates = {"bare onnxruntime": best, "`embed`": first, "`embed` again": second}
    rows = ([name, f"{rate:.1f}", f"{rate / best:.0%}"] for name, rate in rates.items())
    print_table(["", "pictures a second", "of the bare loop"], rows)


def film(folder: Path) -> tuple[dict[str, list[int]], list[list[str]]]:
    """A video of a camera's slots side by side. Returns their boxes, and each scene's labels."""
    lot = parking_lot(folder)

    def frame(number: int) -> Image.Image:
        picture = lot.scenes[number // (SCENE_SECONDS * FRAMES_A_SECOND)].copy()
        bits = np.array([[255 * (number >> bit & 1) for bit in range(BITS)]], np.uint8)
        picture.paste(Image.fromarray(bits).resize((BITS * BIT_SIZE[0], BIT_SIZE[1]), 0))
        return picture

    frames = map(frame, range(len(lot.scenes) * SCENE_SECONDS * FRAMES_A_SECOND))
    write_video(folder.with_suffix(".mp4"), frames, FRAMES_A_SECOND)
    folder.with_suffix(".labels.txt").write_text("\n".join(lot.labels.ravel()))
    return lot.boxes, lot.labels.tolist()


def frame_number(crop: Path) -> int:
    strip = read_picture(crop).convert("L")
    middles = (((bit + 0.5) * BIT_SIZE[0], BIT_SIZE[1] // 2) for bit in range(BITS))
    return sum((strip.getpixel(middle) > 127) << bit for bit, middle in enumerate(middles))


def run_watch(pictures: Path, arguments: argparse.Namespace) -> None:
    """Lag runs from a frame's leaving the camera to its answer's leaving the broker."""
    model, config = pictures / "model.sda", pictures / "cameras.toml"
    run_streamda("fit", pictures / PARKING_SOURCE, "--size", arguments.size, "-o", model)
    films = {name: film(pictures / name) for name in PARKING_CAMERAS}
    videos = [pictures / f"{name}.mp4" for name in PARKING_CAMERAS]
    memory = []

    def configure(port: int, broker: int, rate: float) -> Path:
        lines = [f'mqtt.broker = "127.0.0.1:{broker}"', "mqtt.raw = true", 'crops.folder = "crops"']
        for name, (boxes, _) in films.items():
            lines += [f"[cameras.{name}]", f'source = "{live.rtsp_address(port, name)}"']
            lines += [f"rate = {rate}", "state.max_age = 0"]
            lines += [f"regions.{slot} = {box}" for slot, box in boxes.items()]
        config.write_text("\n".join(lines))
        return config

    with ExitStack() as stack:
        port = stack.enter_context(live.rtsp_server(pictures))
        broker = stack.enter_context(live.broker(pictures))
        messages = stack.enter_context(live.subscriber(broker))
        daemon = stack.enter_context(running_daemon(model))
        configure(port, broker, arguments.rate)
        prelude = live.KEEPING_COPIES + SLOWED.format(arguments.slowed)
        watch = stack.enter_context(live.running_watch(config, daemon.endpoint, prelude))
        process = psutil.Process(watch.pid)
        began = time.time() + 10
        cameras = [live.RtspCamera(video, port, video.stem, began) for video in videos]
        for camera in cameras[1:]:
            stack.enter_context(camera)
        first = stack.enter_context(ExitStack())
        first.enter_context(cameras[0])
        for second in range(1, int(60 * arguments.minutes) + 1):
            time.sleep(max(began + second - time.time(), 0))
            memory.append(process.memory_info().rss / 1e6)
            if second == OUTAGE[0]:
                first.close()
            elif second == OUTAGE[1]:
                first.enter_context(cameras[0])
        process.terminate()
        process.wait(60)

    seen = {
        name: answered(messages, name, films[name][1], began, pictures) for name in PARKING_CAMERAS
    }
    configure(0, 0, 1 / SCENE_SECONDS)
    run_streamda(
        "replay", model, *videos, "--regions", config, "--predictions", pictures / "out.csv"
    )
    with (pictures / "out.csv").open(encoding="utf-8-sig") as file:
        right = [row["label"] == row["adapted"] for row in csv.DictReader(file)]
    replayed = dict(
        zip(PARKING_CAMERAS, np.reshape(right, (len(PARKING_CAMERAS), SCENES, -1)), strict=True)
    )

    def row(name: str) -> list[object]:
        """Accuracy on the scenes of the first pass, since replay sees the video only once."""
        times, lags, right, scenes = seen[name]
        first = times - lags < SCENES * SCENE_SECONDS - 1
        scores = right[first].mean(), replayed[name][scenes[first].astype(int)].mean()
        gap = np.diff(times).max()
        return [name, len(times), *(f"{score:.1%}" for score in scores), f"{gap:.1f}"]

    print_table(
        ["camera", "frames", "`watch`", "replay", "longest gap, s"], map(row, PARKING_CAMERAS)
    )
    times, lags, *_ = np.concatenate(list(seen.values()), axis=1)
    print_table(
        ["minute", "frames", "median lag, s", "longest lag, s", "memory, MB"],
        (
            [minute + 1, len(own), f"{np.median(own):.2f}", f"{own.max():.2f}", f"{held:.0f}"]
            for minute, held in enumerate(memory[59::60])
            for own in [lags[times // 60 == minute]]
        ),
    )


def answered(
    messages: list[live.Message], camera: str, labels: list[list[str]], began: float, folder: Path
) -> np.ndarray:
    """For each frame: when its answer came, its lag, its share of right answers and its scene."""
    frames = defaultdict(list)
    for message in messages:
        if message.topic.startswith(f"streamda/{camera}/slot") and message.topic.endswith("/raw"):
            result = json.loads(message.text)
            frames[result["time"]].append(result | {"came": message.time - began})
    rows = []
    for results in frames.values():
        second = frame_number(folder / "crops" / results[0]["ref"]) / FRAMES_A_SECOND
        came, scene = results[-1]["came"], int(second // SCENE_SECONDS)
        right = np.equal([result["label"] for result in results], labels[scene]).mean()
        rows.append((came, (came - second) % (SCENES * SCENE_SECONDS), right, scene))
    return np.transpose(rows)


def main() -> None:
    parts = {"backbones": compare_backbones, "embed": time_embed, "watch": run_watch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--minutes", type=int, default=2, help="of watching")
    parser.add_argument("--rate", type=float, default=1 / SCENE_SECONDS, help="frames a second")
    parser.add_argument("--size", default=DEFAULT.size, help="of the backbone's input in `watch`")
    parser.add_argument("--slowed", type=float, default=0, help="seconds more for each picture")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        pictures = unpack(arguments.data, "cnrpark", Path(scratch, "pictures"))
        parts[arguments.part](pictures, arguments)


if __name__ == "__main__":
    main()
