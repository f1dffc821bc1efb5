"""Checks a command's output files before the work starts, and writes files safely."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# How a file of each kind of output begins. A name's ending says nothing about what it holds.
_BEGINNINGS = {
    "source model": rb'(?s).{8}\{.*"format":"streamda source model"',
    "replay report": rb"(?s)<!doctype html>.{0,500}<title>streamda replay</title>",
    "file from `streamda embed`": rb"(?s)PK\x03\x04.{26}extractor\.npy",
    # ONNX names its producer after its version, and the first of the plain arrays is the centre.
    "stream's exported model": rb"(?s)..\x12\x08streamda|PK\x03\x04.{26}centre\.npy",
    "file of predictions": rb'"stream","row","label","frozen","adapted"',
    "review": rb'(\xef\xbb\xbf)?"?stream"?[,;\t]"?ref"?[,;\t]"?(predicted|either)',
    "list of labels": rb'(\xef\xbb\xbf)?"?stream"?[,;\t]"?ref"?[,;\t]"?given',
    "file of labels": rb"(?s)PK.{28}stream\.npy",
}


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path] = ()) -> None:
    """Let each output, given by its kind, replace only an empty file or an earlier one of its kind.

    In `--predictions *.csv`, for one, the shell makes the first recording the output.
    """
    read, written = [path for path in inputs if path.exists()], set()
    for kind, output in outputs.items():
        if output is None:
            continue
        if output.is_dir():
            raise ValueError(f"{output} is a folder; name a file to write")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}")
        if output.resolve() in written:
            raise ValueError(f"{output} is named for two outputs; give each its own file")
        written.add(output.resolve())
        if not output.is_file():
            continue
        if any(map(output.samefile, read)):
            raise ValueError(f"{output} is an input of this command; write to another file")
        with output.open("rb") as file:
            beginning = file.read(10**7)
        if beginning and not re.match(_BEGINNINGS[kind], beginning):
            raise ValueError(
                f"{output} is not a {kind}, and may hold data; remove it, or write to another file"
            )


def private(path: Path) -> Path:
    """Prepare a file for cameras' rows or pictures, so that only its owner can read it."""
    path.touch(0o600)
    path.chmod(0o600)  # an earlier output keeps its mode otherwise
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then replaces the file in one step.

    The file keeps its mode and its owner, and a link to it stays a link. A new file is private.
    """
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        yield (draft := private(Path(folder, path.name)))
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
            if hasattr(os, "chown"):  # Windows lacks it.
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)
