"""From `--backbone` and its options, or from a source model's record, to a backbone that runs."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from streamda.model import graphs
from streamda.pictures.backbone import builtin, declared, hub
from streamda.pictures.backbone.extractor import FILE, TRAINED, Extractor
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.backbone.preprocessing import read_pixels, read_size
from streamda.pictures.cache import cache_folder
from streamda.pictures.raw import Range

FEWEST_FEATURES = 32  # a last linear layer with fewer outputs scores classes
IMAGENET_CLASSES = 1000, 1001, 11_821, 21_841, 21_843


@dataclass(frozen=True)
class Choice:
    """What the user said. What is left out is the backbone's own."""

    backbone: str | None = None
    size: str | None = None
    pixels: str | None = None
    whole: bool = False
    cut: bool = False
    range: Range | None = None


DEFAULT = Choice("facebook/dinov2-small", size="112", whole=True)
SMALL = Choice("microsoft/resnet-18", size="64", whole=True)  # the one that is trained by default


def open_backbone(choice: Choice) -> Backbone:
    if choice.backbone is None:
        side = choice.size or DEFAULT.size
        choice = replace(DEFAULT, size=side, pixels=choice.pixels, range=choice.range)
    assert choice.backbone is not None
    size = read_size(choice.size) if choice.size else None
    pixels = read_pixels(choice.pixels) if choice.pixels else None
    path = _locate(choice.backbone, size, checked=True)
    model = graphs.load(path)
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
    if (size or fixed.size, pixels or fixed.pixels) != (fixed.size, fixed.pixels):
        raise ValueError(
            f"{path} fixes its input at {fixed.size[0]}x{fixed.size[1]} {fixed.pixels} pixels; "
            "leave out --size and --pixels"
        )
    _remember(backbone.extractor, path)
    return backbone


def backbone_for(
    recorded: str | None, given: str | None = None, carried: bytes | None = None
) -> Backbone:
    """The backbone that a source model records, with its preprocessing. Any other is refused.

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
            raise ValueError(
                f"the trained backbone '{wanted}' is only in the model file that `streamda fit` "
                "or `streamda refit` wrote with it; use that file"
            )
        return Backbone(onnx.load_from_string(carried), wanted)
    if given is not None and not Path(given).exists() and _is_name(given) and given != wanted.name:
        raise ValueError(_mismatch(given, wanted))  # before anything is downloaded
    path = _locate(given, wanted.preprocessing.size) if given else _recall(wanted)
    model = graphs.load(path)
    if _digest(model, path) != wanted.digest:
        raise ValueError(_mismatch(given or path, wanted))
    backbone = _start(model, path, wanted)
    if backbone.extractor != wanted:
        raise ValueError(_mismatch(f"{path} ({backbone.extractor})", wanted))
    return backbone


def _mismatch(given: object, wanted: Extractor) -> str:
    return (
        f"{given} is not the backbone that the source model was fitted with, which is "
        f"'{wanted}'; use that one, or fit the model again"
    )


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)) and not text.lower().endswith(".onnx")


def _locate(given: str, size: tuple[int, int] | None, checked: bool = False) -> Path:
    """An ONNX file, exported first if a model on Hugging Face or a folder with one is given."""
    path = builtin.saved() if given == builtin.NAME else Path(given).expanduser()
    if path.is_file():
        return path
    if path.is_dir() or _is_name(given):
        return hub.exported(path if path.is_dir() else given, size, checked)
    raise FileNotFoundError(
        f"there is no file {given}; a backbone is an ONNX file, or a name on Hugging Face such as "
        f"{DEFAULT.backbone}"
    )


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {note.key: note.value for note in model.metadata_props}


def _exported_as(model: onnx.ModelProto) -> Extractor | None:
    """What streamda wrote into the file, if it is one of its own exports."""
    return Extractor.parse(_metadata(model).get(hub.METADATA_KEY, ""))


def _digest(model: onnx.ModelProto, path: Path) -> str:
    if exported := _exported_as(model):
        return exported.digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    for tensor in model.graph.initializer:
        if tensor.HasField("data_location"):  # it may have come from a file beside this one
            digest.update(tensor.raw_data)
    return digest.hexdigest()[:12]


def _gives_classes(model: onnx.ModelProto, backbone: Backbone) -> bool:
    """Whether its output is class scores. An embedding may end in a linear layer too."""
    layer, output = graphs.last_linear_layer(model), backbone.output
    decides = any(node.op_type == "Softmax" for node in model.graph.node if output in node.output)
    if decides or output == "logits" or "names" in _metadata(model):
        return True
    is_last = layer is not None and output == layer.scores
    usual = backbone.width < FEWEST_FEATURES or backbone.width in IMAGENET_CLASSES
    return is_last and (usual or output == "output0")  # as timm calls it


def _start(model: onnx.ModelProto, path: Path, extractor: Extractor) -> Backbone:
    if layer := graphs.last_linear_layer(model):
        extractor = replace(extractor, cut=extractor.cut or layer.decides)
    try:
        return Backbone(model, extractor, path)
    except ValueError as error:
        raise ValueError(f"{path} cannot be a backbone: {error}") from None


def _remember(extractor: Extractor, path: Path) -> None:
    """Note where a file lies, so that later commands on this machine need no --backbone."""
    if extractor.name == FILE:
        with suppress(OSError):
            _note(extractor).parent.mkdir(parents=True, exist_ok=True)
            _note(extractor).write_bytes(bytes(path.resolve()))


def _recall(extractor: Extractor) -> Path:
    if extractor.name == builtin.NAME:
        return builtin.saved()
    if _is_name(extractor.name):
        return hub.exported(extractor.name, extractor.preprocessing.size)
    with suppress(OSError):
        if (path := Path(_note(extractor).read_text(errors="surrogateescape"))).is_file():
            return path
    raise ValueError(
        f"the source model was fitted with a backbone from a file ('{extractor}'); name that "
        "file with --backbone, or with `backbone` in the cameras' file"
    )


def _note(extractor: Extractor) -> Path:
    return cache_folder() / "backbones" / f"{extractor.digest}.path"
