"""How commands declare their options. The modules here hold those that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, NamedTuple, get_args

import typer

from streamda.cli.views.output import errors, say


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(usage: str, help: str, **more: Any) -> Any:
    """Declare an option as the help shows it, such as "--stream ID" or "--audit"."""
    flag, _, metavar = usage.partition(" ")
    return typer.Option(flag, metavar=metavar or None, help=help, **more)


def output_option(metavar: str, help: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=help)


def note_unused(purpose: str, **given: object) -> None:
    """Say which of these options were given in vain. A script may pass them to every input."""
    for name in filter(given.get, given):
        say(f"--{name.replace('_', '-')} has no effect: it applies only to {purpose}.", to=errors)


class Group(NamedTuple):
    """In `Annotated[T, Group(build)]`, the options are the parameters of `build`, which gives T."""

    build: Callable[..., Any]


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command as typer needs it, with each group's options in place of the group."""
    builders, parameters = {}, list[Parameter]()
    for name, parameter in signature(command).parameters.items():
        match get_args(parameter.annotation):
            case (_, Group(build)):
                builders[name] = build
                parameters += signature(build).parameters.values()
            case _:
                parameters.append(parameter)

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**options: Any) -> None:
        with ExitStack() as stack:
            for name, build in builders.items():
                built = build(**{key: options.pop(key) for key in signature(build).parameters})
                must_close = isinstance(built, AbstractContextManager)
                options[name] = stack.enter_context(built) if must_close else built
            command(**options)

    run.__signature__ = Signature([x.replace(kind=x.KEYWORD_ONLY) for x in parameters])  # type: ignore[attr-defined]
    return run
