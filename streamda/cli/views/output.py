"""Printing to a terminal, where a stream's or a file's name must stay plain text."""

from rich.console import Console
from rich.text import Text

console = Console(highlight=False)
errors = Console(highlight=False, stderr=True)


def plain(text: object, style: str = "") -> Text:
    """Text that rich does not read as markup, with control characters spelled out."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)), style=style)


def say(*lines: object, to: Console = console) -> None:
    for line in lines:
        to.print(plain(line), soft_wrap=True)
