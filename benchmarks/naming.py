"""How accurate a first model is after a few actions on the page, against random single labels.

python -m benchmarks.naming DATA_FOLDER [--network]
"""

import argparse
import os
import shutil
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from harness.archives import in_order, unpack
from streamda import SourceModel
from streamda.jobs import Progress
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.cache import cache_folder
from streamda.pictures.names import crop_name
from streamda.pictures.stills import read_picture
from streamda.project.folder import Project
from streamda.project.groups import Groups
from streamda.project.labels import Labels
from streamda.project.training import train_first_model

LARGEST = ["powerC_wheel7", "powerC_wheel6", "powerA_wheel6"]
SETS = {  # the archive, the patterns of its cameras' folders, and the actions allowed
    "parking": ("cnrpark", ["camera[0-9]"], 30),
    "largest meters": ("meters", [f"cameras/{name}" for name in LARGEST], 100),
    "other meters": ("meters", ["source/*"], 100),  # which the grouping was not designed on
}
EARLIER = 0.6  # the share of each camera's pictures that can be named; the rest are scored
MOST_STRAYS = 3  # that the user removes; with more, the user splits the group
SEEDS = 5


class Cameras(NamedTuple):
    project: Project
    truth: dict[str, str]  # of the earlier crops, by ref
    later: list[Path]  # each in its class's folder


def lay_out(folders: list[Path], root: Path) -> Cameras:
    """A project whose crop store holds each camera's earlier pictures."""
    project, truth, later = Project(root), {}, []
    project.cameras_file.write_text("".join(f"cameras.'{x.name}'.source = '.'\n" for x in folders))
    for folder in folders:
        files = in_order(folder)
        cut = round(EARLIER * len(files))
        later += files[cut:]
        for number, file in enumerate(files[:cut]):
            taken = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
            truth[ref := crop_name(folder.name, "frame", taken)] = file.parent.name
            (project.crops / ref).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, project.crops / ref)
    return Cameras(project, truth, later)


def shuffled(cameras: Cameras, seed: int) -> list[str]:
    return np.random.default_rng(seed).permutation(list(cameras.truth)).tolist()


def name_groups(cameras: Cameras, labels: Labels, actions: int, seed: int) -> Counter[str]:
    """Take the page's groups and cards in its order, and return what the actions were spent on.

    The user sees only the pictures of the group at hand, and pays for each name, stray and split.
    """
    groups, shown, spent = Groups(cameras.project, labels), [], Counter[str]()
    unseen = shuffled(cameras, seed)[: len(cameras.truth) // 10]  # so that each run differs
    while (left := actions - spent.total()) and (shown := shown or groups.ask(None, unseen)):
        refs = shown.pop(0).refs
        ((name, count),) = Counter(cameras.truth[ref] for ref in refs).most_common(1)
        if (strays := len(refs) - count) > min(MOST_STRAYS, left - 1):
            shown[:0] = groups.split(refs)
            spent["splits"] += 1
        else:
            labels.name([ref for ref in refs if cameras.truth[ref] == name], name)
            spent.update({"groups" if len(refs) > 1 else "cards": 1, "strays": strays})
    return spent


def name_at_random(cameras: Cameras, labels: Labels, count: int, seed: int) -> None:
    for ref in shuffled(cameras, seed)[:count]:
        labels.name([ref], cameras.truth[ref])


def accuracy(cameras: Cameras, network: bool = False) -> float:
    """Train on the names, score on the later pictures, and forget both the names and the model."""
    project = cameras.project
    train_first_model(project, network, Progress())
    model = SourceModel.load(project.model)
    project.model.unlink()
    shutil.rmtree(project.labelled)
    backbone = backbone_for(model.extractor, carried=model.backbone)
    vectors = backbone.embed([backbone.resize(read_picture(file)) for file in cameras.later])
    truth = [file.parent.name for file in cameras.later]
    return 100 * float(np.mean(model.predict(vectors).astype(str) == truth))


def measure(cameras: Cameras, actions: int, network: bool) -> list[object]:
    def scores(way: Callable[..., object], count: int) -> str:
        found = []
        for seed in range(1 if network else SEEDS):
            way(cameras, labels, count, seed)
            found.append(accuracy(cameras, network))
        return f"{np.mean(found):.1f}" + ("" if network else f" ({min(found):.1f})")

    labels = Labels(cameras.project)
    spent, named = name_groups(cameras, labels, actions, 0), len(labels.given())
    shutil.rmtree(cameras.project.labelled)
    uses = ", ".join(str(spent[use]) for use in ("groups", "cards", "strays", "splits"))
    runs = [(name_groups, actions), (name_at_random, actions)]
    runs += [] if network else [(name_groups, actions // 3), (name_at_random, 3 * actions)]
    return [actions, uses, named, *(scores(*run) for run in runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--network", action="store_true", help="train a network, as `fit` does")
    arguments, rows = parser.parse_args(), []
    os.environ["STREAMDA_CACHE"] = str(cache_folder())  # which holds the exported networks
    for name in arguments.sets:
        archive, patterns, actions = SETS[name]
        with TemporaryDirectory() as scratch:
            pictures = unpack(arguments.data, archive, Path(scratch))
            folders = sorted(x for pattern in patterns for x in pictures.glob(pattern))
            cameras = lay_out(folders, Path(scratch, "project"))
            rows.append([name, *measure(cameras, actions, arguments.network)])
    heads = ["cameras", "actions", "groups, cards, strays, splits", "pictures named", "accuracy"]
    heads += ["as many random labels", "a third of the actions", "three times as many random"]
    print_table(heads[: len(rows[0])], rows)


if __name__ == "__main__":
    main()
