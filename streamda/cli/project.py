"""`streamda project`: what the page of `streamda start` does, as commands on its folder."""

import os
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.views.output import TERMINAL, say, table
from streamda.pictures.folders import contents
from streamda.pictures.names import crop_ref
from streamda.project.cameras import Cameras
from streamda.project.folder import Project
from streamda.project.labels import Labels
from streamda.project.training import train_first_model

project = typer.Typer(
    help="Do what the page of `streamda start` does, on its folder.",
    add_completion=False,
    no_args_is_help=True,
)
Folder = Annotated[
    Path,
    typer.Argument(exists=True, file_okay=False, help="The folder that `streamda start` runs on."),
]
Pictures = Annotated[list[Path], typer.Argument(exists=True, help="Groups' folders, or crops.")]


@project.command()
def add_camera(
    folder: Folder,
    camera: str,
    source: str,
    replace: Annotated[bool, typer.Option("--replace", help="Change a camera's source.")] = False,
) -> None:
    """Add a camera, once it has given a picture.

    SOURCE is an address, a video, a folder or `simulated`. Write a password as ${VARIABLE}.
    """
    # Path.exists could raise an error that quotes the address, with its password.
    if source != "simulated" and os.path.exists(source):  # noqa: PTH110
        source = str(Path(source).absolute())
    Cameras(Project(folder)).add(camera, source, replace=replace)
    say(f"{camera} gives pictures.")


@project.command()
def remove_camera(folder: Folder, camera: str) -> None:
    """Stop watching a camera. Its crops and labels stay."""
    Cameras(Project(folder)).remove(camera)


@project.command()
def set_region(
    folder: Folder,
    camera: str,
    region: str,
    box: Annotated[tuple[float, float, float, float], typer.Argument(metavar="L T R B")],
    was: Annotated[str | None, typer.Option(metavar="NAME", help="Its old name.")] = None,
) -> None:
    """Add, move or rename a region.

    Its left, top, right and bottom are in pixels, or in shares of the frame from 0 to 1.
    """
    Cameras(Project(folder)).set_region(camera, region, box, was)


@project.command()
def remove_region(folder: Folder, camera: str, region: str) -> None:
    """Remove a region."""
    Cameras(Project(folder)).remove_region(camera, region)


@project.command()
def show(folder: Folder) -> None:
    """List each region with the last state that `start` found."""
    rows = []
    for camera in Cameras(Project(folder)).describe(None, is_watched=True):
        cause, states = camera["report"] and camera["report"].cause, camera["states"]
        for region in [each["name"] for each in camera["regions"]] or ["frame"]:
            place = {"camera": camera["name"], "source": camera["source"], "region": region}
            rows.append(place | {"state": cause or states.get(region, "-")})
    say(*table(rows) or ["There are no cameras yet. `streamda project add-camera` adds one."])


@project.command()
def groups(
    folder: Folder,
    camera: Annotated[str | None, typer.Option(help="Only this camera's crops.")] = None,
    split: Annotated[Path | None, typer.Option(metavar="GROUP", help="Split a group.")] = None,
) -> None:
    """Gather look-alike crops into groups.

    Each group is a folder of links in FOLDER/groups. Delete the links that do not belong, then
    run `streamda project name` on the group.
    """
    from streamda.project.groups import Groups  # which takes a second to import

    opened = Project(folder)
    grouper, place = Groups(opened, Labels(opened)), opened.root / "groups"
    found = grouper.split(_refs(opened, [split])) if split else grouper.ask(camera)
    for link in filter(Path.is_symlink, (split or place).rglob("*")):  # A user's own files stay.
        link.unlink()
    for number, group in enumerate(found, 1):
        into = place / (f"{split.name}.{number}" if split else str(number))
        into.mkdir(parents=True, exist_ok=True)
        for ref in group.refs:
            (into / ref.replace("/", "_")).symlink_to(opened.crops / ref)
        hint = "unlike any so far" if group.is_new else group.guess and f"perhaps {group.guess}"
        say(f"{into}: {len(group.refs)} picture(s)" + (f", {hint}" if hint else ""))
    if not found:
        say("No crop waits for a name. `streamda start` gathers them.")


@project.command()
def name(folder: Folder, name: str, pictures: Pictures) -> None:
    """Give crops a class, which may be new. The class `-` removes their class."""
    opened = Project(folder)
    labels, refs = Labels(opened), _refs(opened, pictures)
    if name == "-":
        labels.withdraw(refs)
    else:
        say(f"Named {len(refs):,} picture(s) {labels.name(refs, name)}.")


@project.command()
def train(
    folder: Folder,
    network: Annotated[
        bool, typer.Option("--network", help="Train a neural network, which needs torch.")
    ] = False,
) -> None:
    """Train the first model on the named crops. A running `start` then serves it."""
    train_first_model(Project(folder), network, TERMINAL)


def _refs(opened: Project, paths: list[Path]) -> list[str]:
    """Return the crops' refs. The paths may be links, or copies under `labelled`."""
    files, refs = [path / x for path in paths for x in contents(path).files], []
    for file in map(Path.resolve, (*files, *filter(Path.is_file, paths))):
        place = next(filter(file.is_relative_to, (opened.crops.resolve(), opened.labelled)), None)
        if not place:
            raise ValueError(f"{file} is no crop of {opened.root}")
        refs.append(crop_ref(file.relative_to(place).parts[0], file.name))
    return list(dict.fromkeys(refs))
