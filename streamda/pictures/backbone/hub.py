"""Models from Hugging Face, each exported to ONNX once and then kept in the cache."""

import hashlib
import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from streamda.extras import PICTURES, install_command
from streamda.pictures.backbone.preprocessing import Size
from streamda.pictures.cache import cache_folder

METADATA_KEY = "streamda.extractor"
WEIGHTS = "model.safetensors"

log = logging.getLogger("streamda.pictures")


def exported(model: str | Path, size: Size | None, checked: bool = False) -> Path:
    """The ONNX file for a name or for a model's folder, at a size or at the model's own.

    Release 0.2 did not check the preprocessing that it wrote into an export. With `checked`, such
    a file is exported again if torch is installed.
    """
    if isinstance(model, Path) and not (model / WEIGHTS).is_file():
        raise ValueError(f"{model} is a folder without {WEIGHTS}, so it is no backbone")
    key = weights_digest(model / WEIGHTS) if isinstance(model, Path) else model.replace("/", "--")
    folder = cache_folder() / "backbones" / key
    pattern = f"{size[0]}x{size[1]}." if size else "*.own."
    pattern += "*checked.onnx" if checked and _can_export() else "*onnx"
    if not any(folder.glob(pattern)):
        _export(model, size, folder)
        log.info("Exported it to %s, which runs without torch", min(folder.glob(pattern)))
    return min(folder.glob(pattern))


def file_name(size: Size, own: Size) -> str:
    return f"{size[0]}x{size[1]}{'.own' * (size == own)}.checked.onnx"


def weights_digest(weights: Path) -> str:
    """Names a model by what was downloaded: its ONNX differs with the version of torch."""
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _can_export() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def _export(model: str | Path, size: Size | None, folder: Path) -> None:
    """In a process of its own, so that torch's memory goes when it is done."""
    if not _can_export():
        raise ValueError(
            f"{model} has not been exported to ONNX on this machine, which needs torch: "
            f"run `{install_command(*PICTURES)}`, or copy its .onnx file from a "
            "machine that has it, and name that as the backbone"
        )
    log.info("Fetching %s and exporting it to ONNX, once", model)
    folder.mkdir(parents=True, exist_ok=True)
    name = model.resolve() if isinstance(model, Path) else model
    command = [sys.executable, "-m", "streamda.pictures.backbone.export", name, folder]
    done = subprocess.run([*map(str, command), *map(str, size or ())], capture_output=True)
    if done.returncode:
        said = done.stdout.strip() or done.stderr.strip() or b"the export was killed"
        raise ValueError(f"cannot export {model}: {said.decode(errors='replace').splitlines()[-1]}")
