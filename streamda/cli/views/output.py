"""Printing to a terminal, where a stream's or a file's name must stay plain text."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from streamda import jobs

LOG_SECONDS = 10  # between two lines of progress, where there is no terminal for a bar

console = Console(highlight=False)
errors = Console(highlight=False, stderr=True)


def plain(text: object, style: str = "") -> Text:
    """Text that rich does not read as markup, with control characters spelled out."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)), style=style)


def say(*lines: object, to: Console = console, style: str = "") -> None:
    for line in lines:
        to.print(plain(line, style), soft_wrap=True)


def headed(heading: str, *lines: str) -> None:
    for line in lines:
        console.print(plain(f"{heading:<9}", "bold"), plain(line), soft_wrap=True)
        heading = ""


def table(*columns: Column) -> Table:
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False
    )


def figure(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def moment(time: float | None) -> str:
    """A Unix time in the local time zone."""
    return "-" if time is None else datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M")


@contextmanager
def counting(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Shows the progress of long work, which reports each step and, if it knows, the total."""
    said = time.monotonic()

    def advance(step: int, total: int | None = None) -> None:
        nonlocal said
        bar.update(task.id, advance=step, total=total)
        if bar.disable and time.monotonic() - said > LOG_SECONDS:
            said = time.monotonic()
            left = f", {task.time_remaining:,.0f} s left" if task.time_remaining else ""
            say(f"{title}: {task.completed:,} of {task.total:,}{left}", to=errors)

    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        bar.add_task(str(plain(title)), total=total)
        (task,) = bar.tasks
        yield advance


class _Terminal(jobs.Progress):
    say, counting = staticmethod(say), staticmethod(counting)


TERMINAL = _Terminal()
