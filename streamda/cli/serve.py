"""`streamda serve`: run the daemon."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.daemon import require_posix
from streamda.daemon.settings import Settings, read_settings


def serve(
    models: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]MODEL...", help="Source models, from `streamda fit`."),
    ],
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="STREAMDA_CONFIG", help="Settings in TOML."),
    ] = None,
    **flags: Any,
) -> None:
    """Answer cameras, and adapt to each of them.

    A setting comes from its flag, a STREAMDA_* variable or the TOML file, in that order.
    """
    require_posix()
    from streamda.daemon import logs, service

    settings = read_settings(config, flags)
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


def _flag(name: str, field: Any) -> inspect.Parameter:
    """A setting's flag, which is None unless given. `Settings` parses and checks its text."""
    option = typer.Option(
        help=field.description,
        metavar=field.json_schema_extra["metavar"] or None,
        show_default=bool(field.default) and str(field.default),
        rich_help_panel=field.json_schema_extra["panel"],
    )
    kind = bool | None if field.annotation is bool else str | None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


# typer makes its options from a function's signature, so `**flags` is spelled out there.
*_own, _ = inspect.signature(serve).parameters.values()
_flags = [_flag(name, field) for name, field in Settings.model_fields.items()]
serve.__signature__ = inspect.Signature([*_own, *_flags])  # type: ignore[attr-defined]
