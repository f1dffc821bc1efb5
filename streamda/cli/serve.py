"""`streamda serve`: run the daemon."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.daemon import require_posix
from streamda.daemon.settings import Settings, read_settings


def serve(
    model: Annotated[Path, typer.Argument(help="A source model, from `streamda fit`.")],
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
    from streamda.model.source import SourceModel

    settings = read_settings(config, flags)
    try:
        service.run([SourceModel.load(model)], settings)
    except (ValueError, OSError) as error:
        if settings.log_format == "text":
            raise
        logs.configure("json")
        logs.error("failed", reason=str(error))
        raise typer.Exit(1) from None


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
