"""Printing to a terminal, where a stream's or a file's name must stay plain text."""

import re
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from rich.cells import cell_len
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from rich.text import Text

from streamda import jobs

LOG_SECONDS = 10  # between two lines of progress, where there is no terminal for a bar
WIDEST = 100  # A longer cell shifts the rest of its own line, and does not widen its column.
NARROWEST = 20  # Text is not folded into fewer columns than this.
FIGURE = re.compile(r"[-+]?[\d.,]*[%smhd]?")

console = Console(highlight=False)
errors = Console(highlight=False, stderr=True)


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def plain(text: object, style: str = "") -> Text:
    """Return text that rich does not read as markup, with control characters spelled out."""
    return Text(printable(text), style=style)


def say(*lines: object, to: Console = console, style: str = "") -> None:
    for line in lines:
        to.print(plain(line, style), soft_wrap=True)


def headed(heading: str, *lines: str) -> None:
    for number, line in enumerate(lines):
        say(*folded(f"{'' if number else heading:<9} ", line))


def folded(start: str, text: str) -> list[str]:
    """Join the two, with the text folded to a terminal's width. A pipe gets a single line."""
    room, indent = console.width - cell_len(start), " " * cell_len(start)
    if not console.is_terminal or room < NARROWEST or len(text) <= room:
        return [(start + text).rstrip()]
    lines = textwrap.wrap(printable(text), room, break_long_words=False, break_on_hyphens=False)
    return [(indent if number else start) + line for number, line in enumerate(lines)]


def table(rows: Sequence[Mapping[str, object]], spare: Sequence[str] = ()) -> list[str]:
    """Return the headings, a rule and the rows' lines. rich's own tables are slow for a fleet.

    Figures are aligned to the right. To fit the terminal, the `spare` columns are left out in
    their order, and long text in the last column is folded.
    """
    columns = {}
    for heading in rows[0] if rows else ():
        cells = [printable(row.get(heading, "")) for row in rows]
        width = min(max(map(cell_len, [heading, *cells])), WIDEST)
        align = str.rjust if all(map(FIGURE.fullmatch, cells)) else str.ljust
        cells = [heading, "-" * width, *cells]
        columns[heading] = [align(cell, width + len(cell) - cell_len(cell)) for cell in cells]
    for heading in spare:
        if len("  ".join(column[0] for column in columns.values())) > console.width:
            columns.pop(heading, None)
    lines = []
    for *first, last in zip(*columns.values(), strict=True):
        lines += folded("".join(f"{cell}  " for cell in first), last.rstrip())
    if lines and console.is_terminal:
        lines[1] = lines[1][: console.width]  # The rule cannot be folded.
    return lines


def figure(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def moment(time: float | None) -> str:
    """Spell a Unix time in the local time zone."""
    return "-" if time is None else datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M")


@contextmanager
def counting(title: str, total: int | None = None) -> Iterator[jobs.Advance]:
    """Show the progress of long work, which reports each step and, if it knows, the total."""
    said = time.monotonic()

    def advance(step: int, total: int | None = None) -> None:
        nonlocal said
        bar.update(task.id, advance=step, total=total)
        if bar.disable and time.monotonic() - said > LOG_SECONDS:
            said = time.monotonic()
            left = f", {task.time_remaining:,.0f} s left" if task.time_remaining else ""
            say(f"{title}: {task.completed:,} of {task.total:,}{left}", to=errors)

    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        bar.add_task(escape(printable(title)), total=total)
        (task,) = bar.tasks
        yield advance


class _Terminal(jobs.Progress):
    say, counting = staticmethod(say), staticmethod(counting)


TERMINAL = _Terminal()
