"""Options that several commands share."""

from typing import Any

import typer


def output_option(metavar: str, help: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=help)
