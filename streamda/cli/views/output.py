"""Printing to a terminal, where a stream's or a file's name must stay plain text."""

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
WIDEST = 48  # A longer cell shifts the rest of its own line, and does not widen its column.

console = Console(highlight=False)
errors = Console(highlight=False, stderr=True)


def plain(text: object, style: str = "") -> Text:
    """Return text that rich does not read as markup, with control characters spelled out."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)), style=style)


def say(*lines: object, to: Console = console, style: str = "") -> None:
    for line in lines:
        to.print(plain(line, style), soft_wrap=True)


def headed(heading: str, *lines: str) -> None:
    say(*(f"{'' if number else heading:<9} {line}" for number, line in enumerate(lines)))


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Return the headings, a rule and a line for each row. rich's tables are slow for a fleet."""
    columns = []
    for heading in rows[0] if rows else ():
        cells = [str(plain(row.get(heading, ""))) for row in rows]
        width = min(max(map(cell_len, [heading, *cells])), WIDEST)
        cells = [heading, "-" * width, *cells]
        columns.append([cell + " " * (width - cell_len(cell)) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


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
        bar.add_task(escape(str(plain(title))), total=total)
        (task,) = bar.tasks
        yield advance


class _Terminal(jobs.Progress):
    say, counting = staticmethod(say), staticmethod(counting)


TERMINAL = _Terminal()
