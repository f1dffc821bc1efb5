"""`streamda start`: the daemon, the cameras and the page, on one folder."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from streamda.cli.views.output import say
from streamda.client.client import Client
from streamda.daemon import logs
from streamda.pictures.refs import PictureFolder
from streamda.project.cameras import missing_libraries
from streamda.project.folder import Project
from streamda.project.supervisor import claiming, running_parts
from streamda.web.classes import Classes
from streamda.web.fleet import Fleet
from streamda.web.models import Models
from streamda.web.server import Server


def start(
    folder: Annotated[Path, typer.Argument(help="Where everything is kept. It may be empty.")],
    port: Annotated[int | None, typer.Option(min=0, max=65_535, help="The page's port.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Go from a camera's address to live answers, on a page in the browser."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    from streamda.web.project import ProjectViews  # which takes a second to import

    logs.configure("text")
    threadpool_limits(1)  # A second BLAS thread would only take a core from the cameras.
    project = Project(folder)
    with claiming(project, port) as (port, token), running_parts(project) as parts:
        client, crops = Client(project.endpoint), project.crops
        fleet = Fleet(client, PictureFolder(crops), name=str(project.root))
        models = Models(client, project.models, crops)
        views = ProjectViews(project, parts), fleet, Classes(client), models
        server = Server([each.routes() for each in views], port, token)
        say(f"The page is at {server.link}")
        say(f"Other commands reach the daemon with --to {project.endpoint}")
        say(*filter(None, [missing_libraries()]), "Ctrl-C stops everything.")
        if not no_browser:
            typer.launch(server.launch_link)
        server.run()
