"""`streamda start`: the daemon, the cameras and the page, on one folder."""

import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.views.output import say
from streamda.daemon import logs, require_posix


def start(
    folder: Annotated[Path, typer.Argument(help="Where everything is kept. It may be empty.")],
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65_535, help="The page's port.", show_default="the last one used"),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Go from a camera's address to live answers, on a page in the browser."""
    require_posix()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    from threadpoolctl import threadpool_limits

    from streamda.pictures.refs import PictureFolder
    from streamda.project.folder import Project
    from streamda.project.supervisor import Supervisor, claiming, missing_libraries
    from streamda.project.training import training_job
    from streamda.web.classes import Classes
    from streamda.web.fleet import Fleet
    from streamda.web.models import Models
    from streamda.web.project import ProjectViews
    from streamda.web.server import Server

    logs.configure("text")
    threadpool_limits(1)  # A second BLAS thread would only take a core from the cameras.
    project = Project.create(folder)
    with ExitStack() as running:
        port, token = running.enter_context(claiming(project, port))
        supervisor = running.enter_context(closing(Supervisor(project)))
        client, crops = running.enter_context(project.connect()), project.crops
        models = Models(client, project.models, crops)
        for job in (training_job(project), models.job):
            running.callback(job.stop)
        fleet = Fleet(client, PictureFolder(crops), name=str(project.root))
        parts = ProjectViews(project, supervisor.troubles), fleet, Classes(client), models
        server = running.enter_context(closing(Server([x.routes() for x in parts], port, token)))
        say(f"The page is at {server.link}")
        say(f"Other commands reach the daemon with --to {project.endpoint()}")
        say(*filter(None, [missing_libraries()]), "Ctrl-C stops everything.")
        if not no_browser:
            typer.launch(server.launch_link)
        server.run()
