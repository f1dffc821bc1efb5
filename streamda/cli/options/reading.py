"""The options that `fit`, `send` and `replay` share: `Layout`'s fields in order, and feedback."""

from typing import Annotated

import typer

PANEL = "Reading files (only where a file is ambiguous)"

Features = Annotated[
    list[str] | None,
    typer.Option(
        "--features",
        metavar="NAME",
        help="The feature array or columns, such as 'emb_*'. Repeatable.",
        rich_help_panel=PANEL,
    ),
]
Labels = Annotated[
    str | None,
    typer.Option(
        "--labels",
        metavar="NAME|FILE",
        help="The label column or array, or a file with one label a row.",
        rich_help_panel=PANEL,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="NAME",
        help="A column to leave out, or a pattern. Repeatable.",
        rich_help_panel=PANEL,
    ),
]
Classes = Annotated[
    str | None,
    typer.Option(
        "--classes",
        metavar="A,B,...",
        help="Names for the labels 0, 1, ...",
        rich_help_panel=PANEL,
    ),
]
DecimalMark = Annotated[
    str | None,
    typer.Option(
        "--decimal",
        metavar="MARK",
        help="The decimal mark of a text file: '.' or ','.",
        rich_help_panel=PANEL,
    ),
]

Feedback = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="Learn from this share of the labels. At 0 they only score.",
    ),
]
