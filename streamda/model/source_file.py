"""A source model on disk: one safetensors file, with its other facts as JSON in the metadata."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

FORMAT = "streamda source model"
VERSION = "1"
ARRAYS = (
    *("centre", "scale", "weights", "bias", "class_means"),
    *("axes", "variances", "sample", "sample_labels"),
)


class Facts(msgspec.Struct):
    classes: list[int | str]
    rows: int
    accuracy: float
    extractor: str | None
    columns: tuple[str, ...] | None


Contents = tuple[Facts, dict[str, NDArray[Any]]]


def fingerprint(contents: Contents) -> str:
    facts, arrays = contents
    digest = hashlib.sha256(msgspec.json.encode(facts))
    for name in ARRAYS:
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def write(path: Path, contents: Contents) -> None:
    """Replace the file in one step, so that a failure leaves an older model whole."""
    facts, arrays = contents
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "facts": msgspec.json.encode(facts).decode(),
        "fingerprint": fingerprint(contents),
    }
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / "draft"
        with draft.open("wb") as file:
            file.write(safetensors.numpy.save(packed, metadata))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read(path: Path) -> Contents:
    """safetensors checks every declared size against the file's own before it allocates."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file at {path}; `streamda fit` makes one")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is not a streamda model; `streamda fit` makes one")
            if metadata["version"] != VERSION:
                raise ValueError(
                    f"{path} has format version {metadata['version']}, and this streamda reads "
                    f"version {VERSION}; upgrade streamda"
                )
            facts = msgspec.json.decode(metadata["facts"], type=Facts)
            contents = facts, {name: file.get_tensor(name) for name in ARRAYS}
            stored = metadata["fingerprint"]
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not a streamda model: {error}") from None
    if fingerprint(contents) != stored:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return contents
