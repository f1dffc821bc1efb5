"""`streamda watch`: classify the regions of live cameras."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import say
from streamda.daemon import logs
from streamda.daemon.logs import LogFormat
from streamda.wire.messages import check_stream_name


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
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only delete this camera's crops, results and topics."),
    ] = None,
    rename: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="OLD NEW", help="Only move a camera's crops and results."),
    ] = None,
    realign: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Only move the regions of a camera that has moved."),
    ] = None,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="STREAMDA_LOG_FORMAT", help="Of the log.")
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
    if realign:
        from streamda.cameras import views

        say(f"Moved the regions of {realign} in {file}: {views.realign(file, realign)}.")
        return
    if forget or rename:
        _tidy(file, forget or [], rename)
        return
    stopping = Event()
    if not draw:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())

    from streamda.cameras import drawing, loop
    from streamda.pictures.cameras_file import read_config

    logs.configure(log_format)
    config = read_config(file)
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(len(config.cameras)) as pool:
            draw_one = partial(drawing.draw_regions, draw)
            outcomes = list(pool.map(draw_one, config.cameras, config.cameras.values()))
        for line, is_well in outcomes:
            say(line, style="" if is_well else "red")
        raise typer.Exit(0 if all(is_well for _, is_well in outcomes) else 1)
    if collect:
        loop.collect(config, stopping)
    else:
        connect = partial(connecting.connect, to=to, key=key, server_key=server_key)
        loop.watch(config, partial(connect, timeout=timeout), source, stopping)


def _tidy(file: Path, forgotten: list[str], renamed: tuple[str, str] | None) -> None:
    from streamda.cameras import leftovers
    from streamda.pictures.cameras_file import read_outputs

    config = read_outputs(file)
    for name in (*forgotten, *(renamed or ())):
        check_stream_name(name)
    steps = {name: leftovers.forget(config, name) for name in forgotten}
    if renamed:
        steps[renamed[0]] = leftovers.rename(config, *renamed)
    if not (config.crops or config.results or config.mqtt):
        say(f"{file} names no crops, results or broker, so only the view was kept.")
    for name, lines in steps.items():
        for line in lines:
            say(f"{name}: {line}")
        if name in config.cameras:
            say(f"{name}: {file} still names this camera, so `watch` will write of it again.")
