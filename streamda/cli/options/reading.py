"""The options that `fit`, `send` and `replay` share: a file's layout, and feedback."""

from typing import Annotated, Any

import typer

from streamda.cli.options.groups import Group
from streamda.files.reader import Layout


def option(flag: str, metavar: str | None, help: str) -> Any:
    panel = "Reading files (only where a file is ambiguous)"
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel)


Features = Annotated[
    list[str] | None,
    option("--features", "NAME", "The feature array or columns, such as 'emb_*'. Repeatable."),
]
Labels = Annotated[
    str | None,
    option("--labels", "NAME|FILE", "The label column or array, or a file with one label a row."),
]
Ignore = Annotated[
    list[str] | None, option("--ignore", "NAME", "A column to leave out, or a pattern. Repeatable.")
]
Classes = Annotated[str | None, option("--classes", "A,B,...", "Names for the labels 0, 1, ...")]
DecimalMark = Annotated[
    str | None, option("--decimal", "MARK", "The decimal mark of a text file: '.' or ','.")
]
Header = Annotated[
    bool | None, option("--header/--no-header", None, "Whether the first row names the columns.")
]


def _layout(
    features: Features = None,
    labels: Labels = None,
    ignore: Ignore = None,
    classes: Classes = None,
    decimal: DecimalMark = None,
    header: Header = None,
) -> Layout:
    return Layout(features, labels, ignore, classes, decimal, header)


Options = Annotated[Layout, Group(_layout)]
Feedback = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="Learn from this share of the labels. At 0 they only score.",
    ),
]
