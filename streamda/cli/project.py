"""`streamda project`: what the page of `streamda start` does, as commands on its folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamda.cli.views.output import TERMINAL, say, table
from streamda.daemon import require_posix

if TYPE_CHECKING:
    from streamda.project.folder import Project

project = typer.Typer(
    name="project",
    help="Do what the page of `streamda start` does, on its folder.",
    add_completion=False,
    no_args_is_help=True,
)
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="`start`'s folder.")]
Pictures = Annotated[list[Path], typer.Argument(exists=True, help="Groups' folders, or crops.")]


@project.command()
def add_camera(
    folder: Folder,
    camera: str,
    source: Annotated[str, typer.Argument(help="An address, a video, a folder, or `simulated`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Change a camera's source.")] = False,
) -> None:
    """Add a camera, once it has given a picture. Write a password as ${VARIABLE}."""
    from streamda.project import cameras

    if source != "simulated" and os.path.exists(source):  # noqa: PTH110, as Path's may quote it
        source = str(Path(source).absolute())
    cameras.add_camera(_open(folder), camera, source, replace=replace)
    say(f"{camera} gives pictures.")


@project.command()
def remove_camera(folder: Folder, camera: str) -> None:
    """Stop watching a camera. Its crops and labels stay."""
    from streamda.project import cameras

    cameras.remove_camera(_open(folder), camera)


@project.command()
def set_region(
    folder: Folder,
    camera: str,
    region: str,
    box: Annotated[tuple[float, float, float, float], typer.Argument(metavar="L T R B")],
    was: Annotated[str | None, typer.Option(metavar="NAME", help="Its name until now.")] = None,
) -> None:
    """Add, move or rename a region. Its sides are pixels, or shares of the frame."""
    from streamda.project import cameras

    cameras.set_region(_open(folder), camera, region, box, was)


@project.command()
def remove_region(folder: Folder, camera: str, region: str) -> None:
    """Remove a region."""
    from streamda.project import cameras

    cameras.remove_region(_open(folder), camera, region)


@project.command()
def show(folder: Folder) -> None:
    """List each region with the last state that `start` found."""
    from streamda.project import cameras

    opened = _open(folder)
    rows = []
    for name, camera in opened.cameras().items():
        facts = cameras.describe(opened, name, camera)
        cause = facts["report"] and facts["report"]["cause"]
        for region in camera.regions or ["frame"]:
            state = cause or facts["states"].get(region, {}).get("state", "-")
            place = {"camera": name, "source": facts["source"], "region": region}
            rows.append(place | {"state": state})
    say(*table(rows))


@project.command()
def groups(
    folder: Folder,
    camera: Annotated[str | None, typer.Option(help="Only this camera's crops.")] = None,
    split: Annotated[Path | None, typer.Option(metavar="GROUP", help="Split this one.")] = None,
) -> None:
    """Fill FOLDER/groups with links to look-alike crops. Delete strays there, then use `name`."""
    from streamda.project.groups import Groups
    from streamda.project.labels import Labels

    opened = _open(folder)
    grouper, place = Groups(opened, Labels(opened, opened.connect())), opened.root / "groups"
    found = grouper.split(_refs(opened, [split])) if split else grouper.ask(camera)
    for link in (split or place).rglob("*"):  # A user's own files stay.
        if link.is_symlink():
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
    """Give crops a class, which may be new. The name - takes their names back."""
    from streamda.project.labels import Labels

    opened = _open(folder)
    labels, refs = Labels(opened, opened.connect()), _refs(opened, pictures)
    if name == "-":
        labels.withdraw(refs)
    else:
        say(f"Named {len(refs):,} picture(s) {labels.name(refs, name)}.")


@project.command()
def train(
    folder: Folder,
    network: Annotated[
        bool, typer.Option("--network", help="Train a pretrained network; needs torch.")
    ] = False,
) -> None:
    """Train the first model on the named crops. A running `start` then serves it."""
    from streamda.project.training import train_first_model

    train_first_model(_open(folder), network, TERMINAL)


def _open(folder: Path) -> "Project":
    require_posix()
    from streamda.project.folder import Project

    return Project.create(folder)


def _refs(opened: "Project", paths: list[Path]) -> list[str]:
    """The refs of the crops at these paths, which may be links or copies under `labelled`."""
    from streamda.pictures.folders import contents
    from streamda.pictures.names import crop_ref

    files = [path / x for path in paths for x in contents(path).files]
    files = [path.resolve() for path in (*files, *filter(Path.is_file, paths))]
    refs = []
    for file in files:
        place = next(filter(file.is_relative_to, (opened.crops.resolve(), opened.labelled)), None)
        if not place:
            raise ValueError(f"{file} is no crop of {opened.root}")
        refs.append(crop_ref(file.relative_to(place).parts[0], file.name))
    return list(dict.fromkeys(refs))
