"""Declares the options for pictures and video, and reads the inputs of `fit` and `replay`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streamda.adaptation.settings import Setting
from streamda.cli.options import Group, note_unused, option
from streamda.cli.views.output import counting
from streamda.files.formats import DELIMITED
from streamda.files.reader import Layout, read_recording
from streamda.files.recording import Recording
from streamda.pictures.endings import is_video, needs_a_backbone

if TYPE_CHECKING:
    from streamda.model.source import SourceModel
    from streamda.pictures.backbone import loading, network

SETTING_HELP = "Whether cameras show the source's classes, some of them, or others too."
_option = partial(option, rich_help_panel="Pictures and video")

Backbone = Annotated[str | None, _option("--backbone FILE|NAME", "ONNX, Hugging Face or builtin.")]
Rate = Annotated[float | None, _option("--rate N", "Video frames a second.", min=1e-5, max=1e3)]
Regions = Annotated[Path | None, _option("--regions CAMERAS.toml", "Use its regions and its rate.")]
TrainingSetting = Annotated[Setting, _option("--setting", SETTING_HELP)]
Seed = Annotated[int, _option("--seed N", "The random seed of the backbone's training.", min=0)]
Dask = Annotated[str | None, option("--dask ADDRESS", "Train on this Dask scheduler's cluster.")]


@dataclass(frozen=True)
class Embedding:
    backbone: Backbone = None
    size: Annotated[str | None, _option("--size PIXELS", "Input size, as 224 or 320x240.")] = None
    pixels: Annotated[
        str | None,
        _option("--pixels SCALING", "imagenet, unit, signed, raw, caffe, or means/deviations."),
    ] = None
    whole: Annotated[bool, _option("--whole", "Stretch pictures, and never crop them.")] = False
    range: Annotated[str | None, _option("--range LOW,HIGH", "Thermal frames' value range.")] = None
    rate: Rate = None
    regions: Regions = None

    def choice(self, paths: Sequence[Path], cut: bool = False) -> "loading.Choice":
        """Return the backbone and preprocessing to open. `cut` means that it is a classifier."""
        from streamda.pictures.backbone.loading import Choice
        from streamda.pictures.raw import read_range
        from streamda.pictures.recordings import with_range

        range = read_range(self.range) if self.range else None
        choice = Choice(self.backbone, self.size, self.pixels, self.whole, cut, range)
        return with_range(choice, paths)


Options = Annotated[Embedding, Group(Embedding)]


def check_options(paths: Sequence[Path], layout: Layout, options: Embedding) -> None:
    """Refuse a missing input, and point out an option that applies to none of the inputs."""
    for path in paths:
        path.stat()  # A misspelt last name should not cost the whole run.
    pictures = list(filter(needs_a_backbone, paths))
    if len(pictures) == len(paths):
        note_unused("feature files", features=layout.features, ignore=layout.ignore)
        note_unused("feature files", decimal=layout.decimal)
        note_unused("feature files (each folder of pictures is a camera)", groups=layout.groups)
    if not any(path.suffix.lower() in DELIMITED for path in paths):
        note_unused("text tables", header=layout.header, no_header=layout.header is False)
    if not (pictures or options.backbone):  # With vectors, a backbone names their extractor.
        note_unused("pictures and video", **vars(options))
    elif not pictures:
        note_unused("pictures and video", regions=options.regions, rate=options.rate)
    elif options.rate and not any(map(_holds_video, pictures)):
        note_unused("video", rate=options.rate)


def _holds_video(path: Path) -> bool:
    from streamda.pictures.folders import contents

    return any(map(is_video, contents(path).files if path.is_dir() else [path]))


def read_inputs(
    paths: Sequence[Path],
    layout: Layout,
    options: Embedding,
    model: "SourceModel | None" = None,
    extractor: str | None = None,
    cut: bool = False,
    backbone: "network.Backbone | None" = None,
) -> Iterator[Recording]:
    """Yield each feature file, folder or video in turn, and refuse those of another extractor."""
    if len(paths) > 1 and layout.labels and Path(layout.labels).is_file():
        raise ValueError(
            f"{layout.labels} cannot label {len(paths)} recordings; put a folder's labels in it as "
            "labels.csv, and a file's beside it as NAME.labels.txt"
        )
    pictures = list(filter(needs_a_backbone, paths))
    width, columns = (model.width, model.columns) if model else (None, None)
    extractor = model.extractor if model else extractor
    if pictures or options.backbone:
        from streamda.pictures.backbone.loading import backbone_for, open_backbone
        from streamda.pictures.recordings import read_pictures, sampling_for

        show_downloads()
        if model:
            backbone = backbone_for(extractor, options.backbone, model.backbone)
        backbone = backbone or open_backbone(options.choice(pictures, cut))
        extractor = _same(extractor, str(backbone.extractor), "the backbone gives")
        if width not in (None, backbone.width):
            raise ValueError(f"the backbone gives {backbone.width} values, the model takes {width}")
        width = backbone.width
        samplings = {path: sampling_for(path, options.rate, options.regions) for path in pictures}
    for path in paths:
        if backbone and path in pictures:
            classes = model.classes.tolist() if model else None
            with counting(f"Reading {path}") as report:
                read = read_pictures(path, backbone, samplings[path], layout, classes, report)
        else:
            read = read_recording(path, layout, width, columns)
            if not model:  # The first file then sets the width, and the first names stand.
                width, columns = read.features.shape[1], columns or read.columns
            extractor = _same(extractor, read.extractor, f"{path} holds")
        yield replace(read, extractor=extractor)


def show_downloads() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("streamda.pictures").setLevel(logging.INFO)


def _same(expected: str | None, found: str | None, whose: str) -> str | None:
    if expected and found and expected != found:
        raise ValueError(
            f"{whose} vectors of the extractor '{found}', but those of '{expected}' are needed; "
            "embed all pictures with one backbone and the same options, or with --model"
        )
    return expected or found
