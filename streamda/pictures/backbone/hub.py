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

WEIGHTS = "model.safetensors"

log = logging.getLogger("streamda.pictures")


def exported(model: str | Path, size: Size | None, checked: bool = False) -> Path:
    """Return the ONNX file for a name or for a model's folder, at a size or at the model's own.

    Release 0.2 did not check the preprocessing that it wrote into an export. With `checked`, such
    a file is exported again if torch is installed.
    """
    if isinstance(model, Path) and not (model / WEIGHTS).is_file():
        raise ValueError(f"{model} is a folder without {WEIGHTS}, so it is no backbone")
    key = weights_digest(model / WEIGHTS) if isinstance(model, Path) else model.replace("/", "--")
    folder = cache_folder() / "backbones" / key
    can_export = find_spec("torch") and find_spec("transformers")
    pattern = f"{size[0]}x{size[1]}." if size else "*.own."
    pattern += "*checked.onnx" if checked and can_export else "*onnx"
    if found := sorted(folder.glob(pattern)):
        return found[0]
    if not can_export:
        raise ValueError(
            f"exporting {model} to ONNX needs torch: run `{install_command(*PICTURES)}`, or copy "
            "its .onnx file from a machine that has it, and name that as the backbone"
        )
    log.info("Fetching %s and exporting it to ONNX, once", model)
    folder.mkdir(parents=True, exist_ok=True)
    # The export has a process of its own, so that torch's memory is free again when it is done.
    name, sides = model.resolve() if isinstance(model, Path) else model, size or ()
    command = [sys.executable, "-m", "streamda.pictures.backbone.export", name, folder, *sides]
    done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
    if done.returncode:
        said = done.stdout.strip() or done.stderr.strip() or "the export was killed"
        raise ValueError(f"cannot export {model}: {said.splitlines()[-1]}")
    log.info("Exported it to %s, which runs without torch", path := min(folder.glob(pattern)))
    return path


def weights_digest(weights: Path) -> str:
    """Name a model by what was downloaded, since its ONNX differs with the version of torch."""
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
