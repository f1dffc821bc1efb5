"""`streamda watch`: classify the regions of live cameras."""

import signal
from functools import partial
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import console, plain
from streamda.pictures import check_installed


def watch(
    file: Annotated[
        Path, typer.Argument(metavar="CAMERAS.toml", help="Cameras, regions and outputs.")
    ],
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only draw each camera's regions on a frame, into DIR."),
    ] = None,
    collect: Annotated[
        bool, typer.Option("--collect", help="Only keep crops, to fit a first model on.")
    ] = False,
    log_format: Annotated[
        Literal["text", "json"], typer.Option(envvar="STREAMDA_LOG_FORMAT", help="Of the log.")
    ] = "text",
    source: connecting.Source = None,
    to: connecting.To = None,
    key: connecting.Key = None,
    server_key: connecting.ServerKey = None,
    timeout: connecting.Timeout = 5.0,
) -> None:
    """Send cameras' regions to the daemon, and its answers to JSON Lines or MQTT."""
    stopping = Event()
    if not draw:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())

    check_installed()
    from streamda.daemon import logs
    from streamda.pictures.watch import drawing, loop
    from streamda.pictures.watch.config import read_config

    logs.configure(log_format)
    config = read_config(file)
    if draw:
        all_well = True
        for line, well in drawing.draw_regions(config.cameras, draw):
            console.print(plain(line, "" if well else "red"), soft_wrap=True)
            all_well &= well
        raise typer.Exit(0 if all_well else 1)
    if collect:
        loop.collect(config, stopping)
    else:
        connect = partial(connecting.connect, to=to, key=key, server_key=server_key)
        loop.watch(config, partial(connect, timeout=timeout), source, stopping)
