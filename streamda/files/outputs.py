"""A check of where a command will write, made before the work starts."""

from collections.abc import Iterable
from pathlib import Path

from streamda.files.recording import READERS

PREDICTIONS_HEADER = ("stream", "row", "label", "frozen", "adapted", "confidence", "model")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that cannot be written, or that would replace data or another output."""
    read = [path for path in inputs if path]
    written: set[Path] = set()
    for output in filter(None, outputs):
        if output.is_dir():
            raise ValueError(f"{output} is a folder; name a file to write")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}")
        if output.is_file() and any(output.samefile(path) for path in read):
            raise ValueError(f"{output} is an input of this command; write to another file")
        # `--predictions *.csv` takes the first recording for the output.
        if _holds_data(output):
            raise ValueError(f"{output} may be a feature file; remove it, or write to another")
        if output.resolve() in written:
            raise ValueError(f"{output} is named for two outputs; give each its own file")
        written.add(output.resolve())


def _holds_data(path: Path) -> bool:
    """Whether a file has a feature file's name, and is neither empty nor earlier predictions."""
    if path.suffix.lower() not in READERS or not path.is_file():
        return False
    with path.open("rb") as file:
        first_line = file.readline(200).replace(b'"', b"").strip()
    return path.stat().st_size > 0 and first_line != ",".join(PREDICTIONS_HEADER).encode()
