"""A source model on disk: one safetensors file, with its other fields as JSON in the metadata.

A new field of `SourceModel` needs a default, which older files then get, and nothing else.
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

Fields = dict[str, Any]
Verdict = Literal["better", "not better", "unproven"]

FORMAT = "streamda source model"
VERSION = 3

# What the fingerprint covers. It finds a model's stored state, so these two never change.
_IDENTIFYING_FACTS = ("classes", "rows", "accuracy", "extractor", "columns")
_IDENTIFYING_ARRAYS = (
    *("centre", "scale", "weights", "bias", "class_means"),
    *("axes", "variances", "sample", "sample_labels"),
)


class Comparison(msgspec.Struct, frozen=True):
    """The accuracies of two models on the same rows, with all classes counted alike."""

    rows: int
    old: float
    new: float
    error: float  # the standard error of their difference

    @property
    def gain(self) -> float:
        return self.new - self.old


class RefitVerdict(msgspec.Struct, frozen=True):
    """How a refitted model compared with the model that it was refitted from."""

    verdict: Verdict
    reason: str
    against: str  # the fingerprint of that model
    labels_until: float = 0.0  # the time of the newest label that its backbone was trained on
    scores: dict[str, Comparison] = {}  # by the rows that each was measured on


class SourcePictures(msgspec.Struct, frozen=True):
    """Where a model's source pictures were and how they were read, so that a refit finds them."""

    folders: tuple[str, ...]  # absolute paths; a video counts as a folder
    start: str  # the extractor from which a backbone is trained
    labels: str | None = None  # this and the rest are the options of `fit` of the same names
    classes: str | None = None
    rate: float | None = None
    regions: str | None = None


def fingerprint(fields: Fields) -> str:
    identity = msgspec.json.encode({name: fields[name] for name in _IDENTIFYING_FACTS})
    return _digest(identity.decode(), fields, _IDENTIFYING_ARRAYS)


def _digest(facts: str, arrays: Fields, names: Iterable[str]) -> str:
    digest = hashlib.sha256(facts.encode())
    for name in names:
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def encode(fields: Fields) -> bytes:
    arrays = {name: x.copy("C") for name, x in fields.items() if isinstance(x, np.ndarray)}
    facts = msgspec.json.encode({name: fields[name] for name in fields if name not in arrays})
    metadata = {"format": FORMAT, "version": str(VERSION), "facts": facts.decode()}
    metadata["checksum"] = _digest(metadata["facts"], arrays, sorted(arrays))
    return safetensors.numpy.save(arrays, metadata)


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


def read(path: Path) -> Fields:
    """Read a model's fields. safetensors checks every declared size before it allocates."""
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
        fields: Fields = msgspec.json.decode(metadata["facts"]) | arrays
        if metadata["version"] == "1":  # it held nothing else, so that was its checksum
            whole = metadata["fingerprint"] == fingerprint(fields)
        else:
            whole = metadata["checksum"] == _digest(metadata["facts"], arrays, arrays)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not a streamda model: {error}") from None
    if not whole:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return fields
