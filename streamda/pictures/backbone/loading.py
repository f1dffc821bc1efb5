"""Opens the backbone that `--backbone` names, or the one that a source model records."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from streamda.model import graphs
from streamda.pictures.backbone import builtin, declared, hub
from streamda.pictures.backbone.extractor import FILE, METADATA_KEY, TRAINED, Extractor
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.backbone.preprocessing import Size, read_pixels, read_size
from streamda.pictures.cache import cache_folder
from streamda.pictures.raw import Range

FEWEST_FEATURES = 32  # A last linear layer with fewer outputs scores classes.
IMAGENET_CLASSES = 1000, 1001, 11_821, 21_841, 21_843


@dataclass(frozen=True)
class Choice:
    """The options that the user gave. For those left out, the backbone's own settings hold."""

    backbone: str | None = None
    size: str | None = None
    pixels: str | None = None
    whole: bool = False
    cut: bool = False
    range: Range | None = None


DEFAULT = Choice("facebook/dinov2-small", size="112", whole=True)
SMALL = Choice("microsoft/resnet-18", size="64", whole=True)  # the one that is trained by default


def open_backbone(choice: Choice) -> Backbone:
    """Open the backbone that the user chose. A classifier is cut at its last linear layer."""
    if choice.backbone is None:
        side = choice.size or DEFAULT.size
        choice = replace(DEFAULT, size=side, pixels=choice.pixels, range=choice.range)
    size = read_size(choice.size) if choice.size else None
    pixels = read_pixels(choice.pixels) if choice.pixels else None
    model, path = load_onnx(str(choice.backbone), size, checked=True)
    if not (own := _exported_as(model)):
        own = Extractor(FILE, _digest(model, path), False, declared.of_onnx(path, _metadata(model)))
    steps = replace(own.preprocessing, range=choice.range)
    steps = replace(steps, size=size or steps.size, pixels=pixels or steps.pixels)
    if choice.whole:
        steps = replace(steps, stretch=True, centre=1.0, rounded=False)
    backbone = _start(model, path, replace(own, preprocessing=steps, cut=choice.cut))
    if own.name == FILE and not backbone.extractor.cut and _gives_classes(model, backbone):
        backbone = _start(model, path, replace(backbone.extractor, cut=True))
    fixed = backbone.extractor.preprocessing
    if size not in (None, fixed.size) or pixels not in (None, fixed.pixels):
        raise ValueError(
            f"{path} fixes its input at {fixed.size[0]}x{fixed.size[1]} {fixed.pixels} pixels; "
            "leave out --size and --pixels"
        )
    if own.name == FILE:
        with suppress(OSError):
            _note(own).parent.mkdir(parents=True, exist_ok=True)
            _note(own).write_bytes(bytes(path.resolve()))
    return backbone


def backbone_for(
    recorded: str | None, given: str | None = None, carried: bytes | None = None
) -> Backbone:
    """Open the backbone that a source model records, with its preprocessing, and refuse any other.

    `carried` is the model's `backbone`. A trained backbone comes from there, whatever is `given`.
    """
    if recorded is None:
        if given is None:
            raise ValueError("the source model does not say which backbone it is for; name it")
        return open_backbone(Choice(given))
    if not (wanted := Extractor.parse(recorded)):
        raise ValueError(
            f"the source model is for the extractor {recorded!r}, which is no backbone of "
            "streamda's; send that extractor's vectors, or fit a model on pictures"
        )
    if wanted.name == TRAINED:
        if not carried or Extractor.of_trained(carried, wanted.preprocessing) != wanted:
            raise ValueError(f"only the model file that came with it has the backbone '{wanted}'")
        return Backbone(onnx.load_from_string(carried), wanted)
    given = given or (_remembered(wanted) if wanted.name == FILE else wanted.name)
    if given == wanted.name or not _is_name(given):  # Another name is not worth a download.
        model, path = load_onnx(given, wanted.preprocessing.size)
        if _digest(model, path) == wanted.digest:
            backbone = _start(model, path, wanted)
            if backbone.extractor == wanted:
                return backbone
    raise ValueError(
        f"{given} is not the backbone that the source model was fitted with, which is "
        f"'{wanted}'; use that one, or fit the model again"
    )


def _is_name(text: str) -> bool:
    """Whether the text names a model on Hugging Face, and no file or folder."""
    is_path = text.lower().endswith(".onnx") or Path(text).exists()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)) and not is_path


def load_onnx(given: str, size: Size | None, checked: bool = False) -> tuple[onnx.ModelProto, Path]:
    """Return an ONNX model and its file. A model of Hugging Face's is exported first."""
    path = Path(given).expanduser()
    if given == builtin.NAME:
        return builtin.builtin()[0], path
    if path.is_dir() or _is_name(given):
        path = hub.exported(path if path.is_dir() else given, size, checked)
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {given}, nor is it a name like {SMALL.backbone}")
    return graphs.load(path), path


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {note.key: note.value for note in model.metadata_props}


def _exported_as(model: onnx.ModelProto) -> Extractor | None:
    """Return the extractor that streamda wrote into the file, if it is one of its exports."""
    return Extractor.parse(_metadata(model).get(METADATA_KEY, ""))


def _digest(model: onnx.ModelProto, path: Path) -> str:
    if exported := _exported_as(model):
        return exported.digest
    digest = hashlib.sha256(path.read_bytes())
    for tensor in model.graph.initializer:
        if tensor.HasField("data_location"):  # It may have come from a file beside this one.
            digest.update(tensor.raw_data)
    return digest.hexdigest()[:12]


def _gives_classes(model: onnx.ModelProto, backbone: Backbone) -> bool:
    """Whether the model's output is class scores. An embedding may end in a linear layer too."""
    layer, output = graphs.last_linear_layer(model), backbone.output
    decides = any(node.op_type == "Softmax" for node in model.graph.node if output in node.output)
    if decides or output == "logits" or "names" in _metadata(model):
        return True
    is_last = layer is not None and output == layer.scores
    usual = backbone.width < FEWEST_FEATURES or backbone.width in IMAGENET_CLASSES
    return is_last and (usual or output == "output0")  # as timm calls it


def _start(model: onnx.ModelProto, path: Path, extractor: Extractor) -> Backbone:
    try:
        return Backbone(model, extractor, path)
    except ValueError as error:
        raise ValueError(f"{path} cannot be a backbone: {error}") from None


def _note(extractor: Extractor) -> Path:
    """Return the file that remembers a backbone's path, so later commands need no --backbone."""
    return cache_folder() / "backbones" / f"{extractor.digest}.path"


def _remembered(extractor: Extractor) -> str:
    with suppress(OSError):
        if Path(path := _note(extractor).read_text(errors="surrogateescape")).is_file():
            return path
    raise ValueError(
        f"the source model was fitted with a backbone from a file ('{extractor}'); name that "
        "file with --backbone, or with `backbone` in the cameras' file"
    )
