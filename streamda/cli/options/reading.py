"""The options that `fit`, `send` and `replay` share: a file's layout, and feedback."""

from functools import partial
from typing import Annotated

from streamda.cli.options import Group, option
from streamda.files.reader import Layout

hint = partial(option, rich_help_panel="Reading files (only where a file is ambiguous)")
Names = list[str] | None


def _layout(
    features: Annotated[Names, hint("--features NAME", "Features, as 'emb_*'; repeatable.")] = None,
    labels: Annotated[str | None, hint("--labels NAME|FILE", "The label column or file.")] = None,
    ignore: Annotated[Names, hint("--ignore NAME", "Columns to leave out; repeatable.")] = None,
    classes: Annotated[str | None, hint("--classes A,B,...", "Names for labels 0, 1, ...")] = None,
    decimal: Annotated[str | None, hint("--decimal MARK", "The decimal mark: '.' or ','.")] = None,
    header: Annotated[bool | None, hint("--header/--no-header", "Row 1 names the columns.")] = None,
) -> Layout:
    return Layout(features, labels, ignore, classes, decimal, header)


Options = Annotated[Layout, Group(_layout)]
Feedback = Annotated[
    float, option("--feedback SHARE", "Learn from this share of the labels.", min=0, max=1)
]
