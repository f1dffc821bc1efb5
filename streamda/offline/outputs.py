"""A check of where a command will write, made before the work starts."""

from collections.abc import Iterable
from pathlib import Path


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    read = [path for path in inputs if path]
    written: set[Path] = set()
    for output in filter(None, outputs):
        if output.is_dir():
            raise ValueError(f"{output} is a folder; name a file to write")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}")
        if output.exists() and any(output.samefile(path) for path in read):
            raise ValueError(f"{output} is an input of this command; write to another file")
        if output.resolve() in written:
            raise ValueError(f"{output} is named for two outputs; give each its own file")
        written.add(output.resolve())
