"""A source model on disk: one safetensors file, with its other facts as JSON in the metadata.

To add a fact, give it a default in `Facts` and in `SourceModel`, which older files then get. To add
an array, name it in `ARRAYS`, with a default of None. Neither changes a model's fingerprint.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from streamda.model.bar import Bar

FORMAT = "streamda source model"
VERSION = 3

# What the fingerprint covers. It finds a model's stored state, so these two never change.
_IDENTIFYING_FACTS = ("classes", "rows", "accuracy", "extractor", "columns")
_IDENTIFYING_ARRAYS = (
    *("centre", "scale", "weights", "bias", "class_means"),
    *("axes", "variances", "sample", "sample_labels"),
)
ARRAYS = (*_IDENTIFYING_ARRAYS, "first_sample", "first_labels", "backbone")


Verdict = Literal["better", "not better", "unproven"]


class RefitVerdict(msgspec.Struct, frozen=True):
    """How a refitted model compared with the model that it was refitted from."""

    verdict: Verdict
    reason: str
    against: str  # the fingerprint of that model
    labels_until: float = 0.0  # the time of the newest label that its backbone was trained on


class SourcePictures(msgspec.Struct, frozen=True):
    """Where a model's source pictures were and how they were read, so that a refit finds them."""

    folders: tuple[str, ...]  # absolute paths; a video counts as a folder
    start: str  # the extractor from which a backbone is trained
    labels: str | None = None  # this and the rest are the options of `fit` of the same names
    classes: str | None = None
    rate: float | None = None
    regions: str | None = None


class Facts(msgspec.Struct):
    classes: list[int | str]
    rows: int
    accuracy: float
    extractor: str | None
    columns: tuple[str, ...] | None
    held_out_bar: Bar | None = None
    taken_over: bool = False
    labelled_share: float = 1.0
    refit_verdict: RefitVerdict | None = None
    pictures: SourcePictures | None = None


Arrays = dict[str, NDArray[Any]]


def fingerprint(facts: Facts, arrays: Arrays) -> str:
    identity = msgspec.json.encode({name: getattr(facts, name) for name in _IDENTIFYING_FACTS})
    return _digest(identity.decode(), arrays, _IDENTIFYING_ARRAYS)


def _digest(facts: str, arrays: Arrays, names: Iterable[str]) -> str:
    digest = hashlib.sha256(facts.encode())
    for name in names:
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def encode(facts: Facts, arrays: Arrays) -> bytes:
    text = msgspec.json.encode(facts).decode()
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "facts": text,
        "checksum": _digest(text, arrays, sorted(arrays)),
    }
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save(packed, metadata)


def write(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that a failure leaves an older model whole.

    Only its owner can read it, because a model holds a sample of the rows that it was fitted on.
    """
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / "draft"
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read(path: Path) -> tuple[Facts, Arrays]:
    """safetensors checks every declared size against the file's own before it allocates."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file at {path}; `streamda fit` makes one")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is not a streamda model; `streamda fit` makes one")
            if metadata["version"] not in map(str, range(1, VERSION + 1)):
                raise ValueError(
                    f"{path} has format version {metadata['version']}, and this streamda reads "
                    f"up to version {VERSION}; upgrade streamda"
                )
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
        facts = msgspec.json.decode(metadata["facts"], type=Facts)
        identity = fingerprint(facts, arrays)  # which needs every array that a model must have
        if metadata["version"] == "1":  # it held nothing else, so that was its checksum
            whole = metadata["fingerprint"] == identity
        else:
            whole = metadata["checksum"] == _digest(metadata["facts"], arrays, arrays)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not a streamda model: {error}") from None
    if not whole:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return facts, {name: arrays[name] for name in ARRAYS if name in arrays}
