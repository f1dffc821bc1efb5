"""`streamda serve`: run the daemon."""

from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.cli.options import argument, option
from streamda.daemon import require_posix
from streamda.daemon.settings import Settings, read_settings

Config = Annotated[
    Path | None, option("--config FILE", "The daemon's settings in TOML.", envvar="STREAMDA_CONFIG")
]


def serve(
    models: Annotated[list[str], argument("[NAME=]MODEL...", "Models from `streamda fit`.")],
    config: Config = None,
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


def _flag(name: str, field: Any) -> Parameter:
    """Return a setting's flag, which is None unless given. `Settings` checks its text."""
    flag = typer.Option(
        help=field.description,
        metavar=field.json_schema_extra["metavar"] or None,
        show_default=bool(field.default) and str(field.default),
        rich_help_panel=field.json_schema_extra["panel"],
    )
    kind = bool | None if field.annotation is bool else str | None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, flag])


# typer makes its options from a function's signature, so `**flags` is spelled out there.
*_own, _ = signature(serve).parameters.values()
_flags = [_flag(name, field) for name, field in Settings.model_fields.items()]
serve.__signature__ = Signature([*_own, *_flags])  # type: ignore[attr-defined]
