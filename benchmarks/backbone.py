"""What training the backbone gains on four sets of real pictures, and what it costs.

python -m benchmarks.backbone DATA_FOLDER fits | ablation | scale
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.tables import print_table
from harness.archives import unpack
from streamda import SourceModel
from streamda.dann.backbone import SETTINGS
from streamda.files.reader import Layout
from streamda.files.recording import Recording, join
from streamda.pictures import samples
from streamda.pictures.backbone.loading import DEFAULT, SMALL, backbone_for, open_backbone
from streamda.pictures.embedding import Sampling
from streamda.pictures.fitting import compare
from streamda.pictures.recordings import read_pictures
from streamda.pictures.training import STEPS, Training, train_model

SETS = {  # the patterns of the source's folders, and of the cameras'
    "meters": ("source/*", "cameras/*"),
    "signs": ("source/*", "cameras/*"),
    "caltech": ("source/*", "cameras/*"),
    "cnrpark": ("cameraB", "camera[0-9]"),
}
EARLIER = 0.6  # the share of each camera that the ablation trains on, without labels


class Fleet(NamedTuple):
    name: str
    source: list[Path]
    cameras: list[Path]


class Run(NamedTuple):
    printed: str
    costs: list[str]  # seconds, CPU-seconds and GB


def streamda(*arguments: object) -> Run:
    began, command = time.monotonic(), [sys.executable, "-m", "streamda", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"streamda {arguments[0]} failed")
    seconds = time.monotonic() - began, used.ru_utime + used.ru_stime
    return Run(printed, [*(f"{each:.0f}" for each in seconds), f"{used.ru_maxrss / 1e6:.2f}"])


def first_fit(source: list[Path], model: Path) -> Run:
    """With a cache that holds the two exported backbones, and no vectors."""
    with TemporaryDirectory() as cache:
        Path(cache, "backbones").symlink_to(open_backbone(SMALL).path.parents[1])
        with patch.dict(os.environ, STREAMDA_CACHE=cache):
            return streamda("fit", *source, "-o", model)


def fits(fleets: list[Fleet], scratch: Path, _: argparse.Namespace) -> None:
    def replayed(fleet: Fleet) -> str:
        report = json.loads(streamda("replay", model, *fleet.cameras, "--json").printed)
        return ", ".join(f"{100 * report[f'{x}_accuracy']:.1f}" for x in ("frozen", "adapted"))

    def row(fleet: Fleet) -> list[object]:
        streamda("fit", *fleet.source, "--no-train", "-o", model)
        frozen, run = replayed(fleet), first_fit(fleet.source, model)
        test, choice = re.search(r"(?s)(trained .*?), on .*chose the (\w+)", run.printed).groups()
        return [fleet.name, test, choice, frozen, replayed(fleet), *run.costs]

    model = scratch / "model.sda"
    header = ["set", "test", "choice", "`--no-train`", "default", "seconds", "CPU-seconds", "GB"]
    print_table(header, map(row, fleets))


def scale(fleets: list[Fleet], scratch: Path, _: argparse.Namespace) -> None:
    """Each source picture ten times, at ten brightnesses so that the cache finds no copy."""

    def row(fleet: Fleet) -> list[object]:
        larger = [scratch / "larger" / fleet.name / folder.name for folder in fleet.source]
        for folder, target in zip(fleet.source, larger, strict=True):
            for file in folder.glob("*/*.jpg"):
                (target / file.parent.name).mkdir(parents=True, exist_ok=True)
                for copy in range(10):
                    picture = ImageEnhance.Brightness(Image.open(file)).enhance(0.9 + copy / 50)
                    picture.save(target / file.parent.name / f"{file.stem}_{copy}.jpg")
        count = sum(len(list(folder.glob("*/*.jpg"))) for folder in larger)
        return [fleet.name, count, *first_fit(larger, scratch / "model.sda").costs]

    print_table(["set", "pictures", "seconds", "CPU-seconds", "GB"], map(row, fleets))


def ablation(fleets: list[Fleet], _: Path, arguments: argparse.Namespace) -> None:
    """The source model on each camera's later pictures. The variants share a seed's test."""
    start, frozen = open_backbone(SMALL), open_backbone(DEFAULT)

    def rows_of(recording: Recording) -> list[samples.Row]:
        return samples.rows_of(recording, recording.labels, Sampling())

    def table(fleet: Fleet) -> Iterator[list[object]]:
        read = partial(read_pictures, backbone=frozen, sampling=Sampling(), layout=Layout())
        recordings, cameras = list(map(read, fleet.source)), list(map(read, fleet.cameras))
        source, rows = join(recordings), [row for each in recordings for row in rows_of(each)]
        cuts = [(each, int(EARLIER * len(each.labels))) for each in cameras]
        earlier = [row._replace(label=None) for each, cut in cuts for row in rows_of(each)[:cut]]
        later = [samples.read(rows_of(each)[cut:], start) for each, cut in cuts]
        pictures, unlabelled = samples.read_sample(rows, start), samples.read_sample(earlier, start)

        def score(model: SourceModel) -> float:
            if model.backbone:
                backbone = backbone_for(model.extractor, carried=model.backbone)
                vectors = [backbone.embed(list(pixels)) for pixels in later]
            else:
                vectors = [each.features[cut:] for each, cut in cuts]
            pairs = zip(vectors, cuts, strict=True)
            return 100 * np.mean([np.mean(model.predict(x) == c.labels[n:]) for x, (c, n) in pairs])

        general = score(SourceModel.fit(source.features, source.labels, groups=source.groups))
        for seed in arguments.seeds:
            test = compare(start, frozen, rows, source.features, Training(seed))
            train = partial(train_model, start, pictures, training=Training(seed))
            more = partial(train, like=test.models["trained"], more_steps=STEPS)
            untrained = train(None, like=test.models["untrained"], more_steps=0)
            scores = {"frozen": general, "untrained": score(untrained)}
            scores["source"] = score(more(None))
            with patch("streamda.dann.backbone.SETTINGS", replace(SETTINGS, threshold=1)):
                scores["adversary"] = score(more(unlabelled))
            scores["trained"] = score(more(unlabelled))
            yield [fleet.name, seed, *(f"{each:.1f}" for each in scores.values()), test.choice]

    header = [
        "set",
        "seed",
        "frozen",
        "untrained",
        "source only",
        "adversary",
        "rounds too",
        "choice",
    ]
    print_table(header, (row for fleet in fleets for row in table(fleet)))


def main() -> None:
    parts = {"fits": fits, "ablation": ablation, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the ablation")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        fleets = []
        for name in arguments.sets:
            folder = unpack(arguments.data, name, Path(scratch, name))
            fleets.append(Fleet(name, *(sorted(folder.glob(each)) for each in SETS[name])))
        parts[arguments.part](fleets, Path(scratch), arguments)


if __name__ == "__main__":
    main()
