"""`streamda watch`: classify the regions of live cameras."""

import signal
from functools import partial
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from streamda.cli.options import argument, connecting, option
from streamda.cli.views.output import say
from streamda.daemon import logs
from streamda.daemon.logs import LogFormat


def watch(
    file: Annotated[Path, argument("CAMERAS.toml", "Cameras, regions and outputs.")],
    draw: Annotated[Path | None, option("--draw DIR", "Only draw the regions on a frame.")] = None,
    collect: Annotated[bool, option("--collect", "Only keep crops, for a first model.")] = False,
    forget: Annotated[
        list[str] | None, option("--forget ID", "Only delete a camera's crops, results and topics.")
    ] = None,
    rename: Annotated[
        tuple[str, str] | None, option("--rename OLD NEW", "Only rename a camera's files.")
    ] = None,
    realign: Annotated[
        str | None, option("--realign ID", "Only move the regions of a camera that has moved.")
    ] = None,
    log_format: Annotated[
        LogFormat, option("--log-format", "The log's format.", envvar="STREAMDA_LOG_FORMAT")
    ] = "text",
    source: connecting.Source = None,
    to: connecting.To = None,
    key: connecting.Key = None,
    server_key: connecting.ServerKey = None,
    timeout: connecting.Timeout = 5.0,
) -> None:
    """Send cameras' regions to the daemon, and its answers to JSON Lines or MQTT."""
    if sum(map(bool, (draw, collect, forget, rename, realign))) > 1:
        raise ValueError("give only one of --draw, --collect, --forget, --rename and --realign")
    stopping = Event()
    if not (draw or forget or rename or realign):  # before the imports, which take a while
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())

    from streamda.cameras import drawing, leftovers, loop, views
    from streamda.pictures.cameras_file import read_config, read_outputs

    logs.configure(log_format)
    if realign:
        say(f"Moved the regions of {realign} in {file}: {views.realign(file, realign)}.")
    elif forget or rename:
        config = read_outputs(file)
        for old, new in [rename] if rename else [(name, None) for name in forget or ()]:
            for line in leftovers.tidy(config, old, new):
                say(f"{old}: {line}")
    elif draw:
        outcomes = drawing.draw_regions(read_config(file).cameras, draw)
        for line, is_well in outcomes:
            say(line, style="" if is_well else "red")
        raise typer.Exit(0 if all(is_well for _, is_well in outcomes) else 1)
    elif collect:
        loop.collect(read_config(file), stopping)
    else:
        connect = partial(connecting.connect, to=to, key=key, server_key=server_key)
        loop.watch(read_config(file), partial(connect, timeout=timeout), source, stopping)
