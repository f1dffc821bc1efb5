"""Writes every answer of a replay as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path

from streamda.files.labels import Label
from streamda.replay.recordings import Replay


def write_predictions(path: Path, replays: Sequence[Replay]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        # Text is always quoted, so that a spreadsheet which splits at semicolons keeps it whole.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["stream", "row", "label", "frozen", "adapted", "confidence", "model"])
        for replay in replays:
            stream, classes = _inert(replay.name), [_inert(name) for name in replay.classes]
            for row, label in enumerate(replay.labels):
                answers = classes[replay.frozen[row]], classes[replay.adapted[row]]
                figures = round(float(replay.confidence[row]), 4), int(replay.versions[row])
                writer.writerow([stream, row + 1, _inert(label), *answers, *figures])


def _inert(value: Label) -> Label:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
