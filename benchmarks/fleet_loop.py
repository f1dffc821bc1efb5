"""The fleet's loop on real meter cameras: what one refit gains, and a rollout under live cameras.

python -m benchmarks.fleet_loop DATA_FOLDER refit | live
"""

import argparse
import json
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import torch
from PIL import Image

from benchmarks.fleet_loop_peers import frozen_peer, tuned_peer
from benchmarks.processes import run_streamda
from benchmarks.tables import print_table
from harness import live
from harness.archives import classes_of, in_order, unpack
from harness.daemons import running_daemon, wait_for
from streamda import Client, SourceModel
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.stills import read_picture

LABELS, EARLIER = 20, 0.6  # a camera, among this share of its pictures
LIVE_CAMERAS, LIVE_PICTURES, RATE = 4, 100, 5


def embedder(model: SourceModel):
    backbone = backbone_for(model.extractor, None, model.backbone)
    return lambda pictures: backbone.embed([backbone.resize(each) for each in pictures])


def play(client: Client, camera: str, files: list[Path], model: SourceModel) -> np.ndarray:
    """Whether each answer was right. A row is answered before it is learned from."""
    rows, answers = embedder(model)(map(read_picture, files)), []
    client.extractor = model.extractor
    for start in range(0, len(files), 8):
        refs = [f"{file.parent.name}/{file.name}" for file in files[start : start + 8]]
        answers += client.predict(camera, rows[start : start + 8], refs=refs).labels
        client.sync(camera)
    return np.array(answers, str) == classes_of(files)


def embed_labels(client: Client, crops: Path, model: SourceModel) -> None:
    """Embed the labelled pictures with a new backbone, as `watch` does after a rollout."""
    embed = embedder(model)
    for camera in client.status()["streams"]:
        if kept := [row for row in client.kept(camera) if not row.embedded]:
            rows = embed(read_picture(crops / camera / row.ref) for row in kept)
            client.embed(camera, rows, [row.key for row in kept], model.extractor)


def measure_refit(pictures: Path, model: Path, arguments: argparse.Namespace) -> None:
    """Everything learns from each camera's earlier pictures, and is scored on its later ones."""
    earlier, later, scores = {}, {}, {}
    for folder in sorted((pictures / "cameras").iterdir()):
        files = in_order(folder)
        cut = int(EARLIER * len(files))
        earlier[folder.name], later[folder.name] = files[:cut], files[cut:]
    for name, labels, refit in (
        ("streamda, no labels", 0, False),
        ("streamda, chosen labels", LABELS, False),
        ("streamda, chosen labels and one refit", LABELS, True),
    ):
        with running_daemon(model) as daemon, Client(daemon.endpoint, 60) as client:
            served = SourceModel.load(model)
            for camera, files in earlier.items():
                play(client, camera, files, served)
                offered = client.review(camera, labels)
                client.label(camera, {item.ref: item.ref.partition("/")[0] for item in offered})
            if refit:
                new, began = pictures / "next.sda", sum(os.times()[2:4])
                crops, to = pictures / "cameras", ("--to", daemon.endpoint, "--timeout", 60)
                run_streamda("refit", "-o", new, "--seed", arguments.seed, "--pictures", crops, *to)
                print(f"The refit took {sum(os.times()[2:4]) - began:.0f} CPU-seconds.")
                run_streamda("rollout", new, "--force", *to)  # whatever the verdict, it is scored
                served = SourceModel.load(new)
                embed_labels(client, crops, served)
            scores[name] = [play(client, camera, files, served) for camera, files in later.items()]
    if arguments.peers:
        rng = np.random.default_rng(arguments.seed)
        training = [
            file for folder in sorted(pictures.glob("source/*")) for file in in_order(folder)
        ]
        drawn = [file for x in earlier.values() for file in rng.choice(x, LABELS, replace=False)]
        for name, peer in {"last layers only": frozen_peer, "all layers": tuned_peer}.items():
            torch.manual_seed(arguments.seed)
            answer = peer(training, drawn)
            scores[f"peer, {name}"] = [answer(x) == classes_of(x) for x in later.values()]

    def row(name: str) -> list[str]:
        each = [100 * right.mean() for right in scores[name]]
        figures = np.mean(each), 100 * np.concatenate(scores[name]).mean(), min(each)
        return [name, *(f"{figure:.1f}" for figure in figures)]

    print_table(["", "mean of cameras", "all pictures", "worst camera"], map(row, scores))


def measure_live(pictures: Path, model: Path, _: argparse.Namespace) -> None:
    """Label, refit, roll out and go back while `watch` runs.

    The daemon only observes, so each answer must be exactly what one source model gives.
    """
    folders = sorted((pictures / "cameras").iterdir(), key=lambda x: -len(in_order(x)))
    files = {folder.name: in_order(folder)[:LIVE_PICTURES] for folder in folders[:LIVE_CAMERAS]}
    frames = {camera: list(map(read_picture, each)) for camera, each in files.items()}
    small = {camera: np.stack(list(map(thumbnail, each))) for camera, each in frames.items()}
    config, crops, new = pictures / "cameras.toml", pictures / "crops", pictures / "next.sda"
    tables = (f'[cameras.{name}]\nsource = "live/{name}"\nrate = {RATE}\n' for name in files)
    config.write_text('results = "results.jsonl"\ncrops.folder = "crops"\n' + "".join(tables))

    def place(camera: str, ref: str) -> int:
        """Which of the camera's pictures a crop shows."""
        crop = thumbnail(read_picture(crops / ref))
        return int(np.abs(small[camera] - crop).sum(1).argmin())

    def labels() -> set[tuple[str, str, object, bool]]:
        return {(x.stream, x.id, x.label, x.in_use) for name in files for x in client.labels(name)}

    with (
        running_daemon(model, "--observe-only") as daemon,
        Client(daemon.endpoint, 60) as client,
        live.filling_folders({pictures / "live" / x: frames[x] for x in frames}, 1 / RATE),
        live.running_watch(config, daemon.endpoint, live.KEEPING_COPIES),
    ):
        streams = lambda: client.status()["streams"].values()  # noqa: E731
        wait_for(lambda: sum(x["rows"] >= LIVE_PICTURES for x in streams()) == len(files), 300)
        for camera in files:
            refs = [item.ref for item in client.review(camera, LABELS)]
            client.label(camera, {x: files[camera][place(camera, x)].parent.name for x in refs})
        given, kept, moments = labels(), [], [time.time()]
        to = "--to", daemon.endpoint, "--timeout", 60
        run_streamda("refit", "--pictures", crops, "-o", new, *to)
        for command in (new, "--force"), ("--back",):
            moments.append(time.time())
            run_streamda("rollout", *command, *to)
            wait_for(lambda: not any(each["labels_unembedded"] for each in streams()))
            time.sleep(10)
            kept.append(f"{len(labels() & given)} of {len(given)}")
        moments.append(time.time())

    results = list(map(json.loads, (pictures / "results.jsonl").read_text().splitlines()))
    written, results = len(results), [x for x in results if (crops / x["ref"]).exists()]
    print(f"{written - len(results)} of {written:,} answers have no crop, and are left out.\n")
    matching = matching_pairs([SourceModel.load(x) for x in (model, new)], frames, results, place)
    answered = np.array([live.seconds_of(x["time"]) + x["lag"] for x in results])
    cameras = np.array([each["camera"] for each in results])

    def row(name: str, began: float, ended: float, survivors: str) -> list[object]:
        within = (answered >= began) & (answered < ended)
        pause = max(
            np.diff([began, *answered[within & (cameras == x)], ended]).max() for x in files
        )
        (old, _), (_, new) = pairs = matching[:, :, within]
        crossed = pairs[0, 1] | pairs[1, 0]
        counts = within, old & ~new, new & ~old, ~old & ~new, crossed
        return [name, *(int(each.sum()) for each in counts), f"{pause:.2f}", survivors]

    header = ["during", "answers", "old pair only", "new pair only", "neither", "could be crossed"]
    phases = zip(("refit", "rollout", "--back"), moments, moments[1:], ("", *kept), strict=False)
    print_table([*header, "longest pause, s", "labels in use"], (row(*each) for each in phases))
    print(f"The new model's file has {new.stat().st_size / 1e6:.1f} MB.")


def thumbnail(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("L").resize((20, 32)), np.float32).ravel()


def matching_pairs(models, frames, results, place) -> np.ndarray:
    """For each model, backbone and result: whether that pair gives its label and confidence."""
    matching = np.zeros((2, 2, len(results)), bool)
    places = [place(each["camera"], each["ref"]) for each in results]
    for backbone, embed in enumerate(map(embedder, models)):
        rows = {name: [embed([frame])[0] for frame in each] for name, each in frames.items()}
        sent = np.array([rows[x["camera"]][at] for x, at in zip(results, places, strict=True)])
        for number, model in enumerate(models):
            if model.width == sent.shape[1]:
                error = model.predict_proba(sent).max(1) - [x["confidence"] for x in results]
                same_label = model.predict(sent) == [each["label"] for each in results]
                matching[number, backbone] = same_label & (np.abs(error) < 2e-4)
    return matching


def main() -> None:
    parts = {"refit": measure_refit, "live": measure_live}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", type=Path, help="one that `fit` has made of the source already")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        pictures = unpack(arguments.data, "meters", Path(scratch))
        if not (model := arguments.model):
            model = pictures / "model.sda"
            run_streamda("fit", *sorted(pictures.glob("source/*")), "-o", model)
        parts[arguments.part](pictures, model, arguments)


if __name__ == "__main__":
    main()
