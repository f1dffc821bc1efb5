"""`streamda serve`: run the daemon."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.cli.options import Group, argument, option
from streamda.daemon import require_posix
from streamda.daemon.settings import Settings, read_settings

Config = Annotated[
    Path | None, option("--config FILE", "The daemon's settings in TOML.", envvar="STREAMDA_CONFIG")
]


def _flag(field: Any) -> Any:
    """Return the annotation of a setting's flag. `Settings` parses and checks the flag's text."""
    flag = typer.Option(
        help=field.description,
        metavar=field.json_schema_extra["metavar"] or None,
        show_default=bool(field.default) and str(field.default),
        rich_help_panel=field.json_schema_extra["panel"],
    )
    return Annotated[bool | None if field.annotation is bool else str | None, flag]


_FIELDS = [(name, _flag(field), None) for name, field in Settings.model_fields.items()]
Flags = make_dataclass("Flags", _FIELDS)


def serve(
    models: Annotated[list[str], argument("[NAME=]MODEL...", "Models from `streamda fit`.")],
    flags: Annotated[Any, Group(Flags)],
    config: Config = None,
) -> None:
    """Answer cameras, and adapt to each of them.

    A setting comes from its flag, a STREAMDA_* variable or the TOML file, in that order.
    """
    require_posix()
    from streamda.daemon import logs, service

    settings = read_settings(config, vars(flags))
    try:
        service.run(_by_name(models), settings)
    except (ValueError, OSError) as error:
        if settings.log_format == "text":
            raise
        logs.configure("json")
        logs.error("failed", reason=str(error))
        raise typer.Exit(1) from None


def _by_name(models: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for given in models:
        name, _, file = given.partition("=")
        if not file or Path(given).is_file():
            name, file = Path(given).stem, given
        if name in files or not name.isprintable():
            raise ValueError(f"{file!r} needs a name of its own; give it as NAME=FILE")
        files[name] = Path(file)
    return files
