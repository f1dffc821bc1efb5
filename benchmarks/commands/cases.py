"""The rows of the table. Each case prepares what one command needs, and then measures it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from benchmarks.commands.inputs import (
    CAMERAS,
    LABELS,
    PICTURES,
    RECORDINGS,
    ROWS,
    STREAMS,
    VIDEO_SECONDS,
    Inputs,
)
from benchmarks.commands.timing import Command, Cost, run
from harness.archives import in_order
from harness.daemons import running_daemon
from streamda import Client, SourceModel
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.stills import read_picture
from streamda.wire import keys

SECONDS = 3  # the usual length of `demo`
EXPORT_LABELS = "labelled", "-o", "labels.npz"
NEW_REGION, OLD_REGION = ("live-0", "new", 0, 0, 100, 100), ("live-0", "slot0")


def keygen(inputs: Inputs) -> Cost:
    for name in inputs.streams:
        keys.create(Path("keys"), name, "camera", [name])
    return run("keygen", "new-camera")


def embed_video(inputs: Inputs) -> Cost:
    inputs.film("film.mp4", VIDEO_SECONDS * inputs.scale)
    return run("embed", "film.mp4", "--model", inputs.picture_model, "-o", "film.npz")


def embed_pictures(inputs: Inputs) -> Cost:
    return run("embed", inputs.pictures[0].parent, "--labels", 2, "-o", "pictures.npz")


def watch(inputs: Inputs) -> Cost:
    with running_daemon(inputs.picture_model) as daemon:
        return run("watch", inputs.cameras_file, "--to", daemon.endpoint)


def start(inputs: Inputs) -> Cost:
    """From the command to every camera's first answer."""
    Path("home").mkdir()
    shutil.copyfile(inputs.cameras_file, "home/cameras.toml")
    shutil.copyfile(inputs.picture_model, "home/model.sda")
    with Command("start", "home", "--no-browser", "--port", 0) as command:
        return command.until(lambda log: log.count("stream opened") >= CAMERAS * inputs.scale)


def project_edit(command: str, *arguments: object) -> Callable[[Inputs], Cost]:
    """Return the measurement of a command on a folder that holds only the cameras' file."""

    def measure(inputs: Inputs) -> Cost:
        folder = Path(mkdtemp(dir="."))
        shutil.copyfile(inputs.cameras_file, folder / "cameras.toml")
        return run("project", command, folder, *arguments)

    return measure


def project_name(inputs: Inputs) -> Cost:
    folder, crops = inputs.project()
    return run("project", "name", folder, "busy", *crops["busy"], *crops["free"])


def project_train(inputs: Inputs) -> Cost:
    folder, crops = inputs.project()
    for name, files in crops.items():
        run("project", "name", folder, name, *files)
    return run("project", "train", folder)


def serve(inputs: Inputs, stop: bool) -> Cost:
    """Measure the start of a daemon, or its stop when every stream has a change to save."""
    endpoint = f"ipc://{Path('serve.socket').resolve()}"
    flags = "--state", inputs.state(), "--bind", endpoint, "--metrics", "127.0.0.1:0"
    with Command("serve", inputs.model, *flags, "--tune-every", 0) as command:
        starting = command.until(lambda log: "serving" in log)
        if not stop:
            return starting
        with Client(endpoint, 60) as client:
            for name in inputs.streams:
                client.predict(name, inputs.rows[1200:1208])
            client.sync()
        return command.stop()


def review_page(inputs: Inputs) -> Cost:
    with Command("review", "--no-browser", "--port", 0, "--to", inputs.endpoint) as command:
        return command.until(lambda log: "Ctrl-C" in log)


def send(inputs: Inputs) -> Cost:
    with running_daemon(inputs.model) as daemon:
        return run("send", inputs.npz, "--stream", "gate", "--to", daemon.endpoint)


def roll_back(inputs: Inputs) -> Cost:
    assert inputs.rolling_out
    return inputs.ask("rollout", "--back")


def refit_pictures(inputs: Inputs) -> Cost:
    """Train the next backbone on four cameras' pictures, with enough labels for both trials."""
    model = SourceModel.load(inputs.picture_model)
    backbone = backbone_for(model.extractor, carried=model.backbone)
    with running_daemon(inputs.picture_model) as daemon, Client(daemon.endpoint, 60) as client:
        for camera in inputs.pictures:
            files = in_order(camera)
            rows = backbone.embed([backbone.resize(read_picture(file)) for file in files])
            client.predict(camera.name, rows, refs=[f"{x.parent.name}/{x.name}" for x in files])
            client.sync()
            refs = [item.ref for item in client.review(camera.name, 2 * LABELS)]
            client.label(camera.name, {ref: ref.partition("/")[0] for ref in refs})
        return run("refit", "--pictures", "pictures", "-o", "trained.sda", "--to", daemon.endpoint)


def replay_pictures(inputs: Inputs) -> Cost:
    return run("replay", inputs.picture_model, *inputs.pictures)


def fit_classifier(inputs: Inputs) -> Cost:
    """Take over a classifier that is given as one embedding for each class."""
    classes = np.unique(inputs.labels)
    means = [inputs.rows[inputs.labels == each].mean(0) for each in classes]
    np.savez("classes.npz", features=means, labels=classes)
    return run("fit", inputs.npz, "--classifier", "classes.npz", "-o", "own.sda")


def rebalance(inputs: Inputs) -> Cost:
    """Move about half of the streams to a new daemon."""
    with (
        running_daemon(inputs.model, state=inputs.state()) as old,
        running_daemon(inputs.model) as new,
    ):
        return run("rebalance", "--to", old.endpoint, "--to", new.endpoint)


class Case(NamedTuple):
    name: str  # Its first word is the command.
    size: int
    unit: str
    measure: Callable[[Inputs], Cost]


# The cases on the shared daemon come last, so that its idle time is charged to no other.
CASES = (
    Case("--help", 0, "", lambda x: run("--help")),
    Case("keygen", STREAMS, "keys in the folder", keygen),
    Case("demo", SECONDS, "seconds", lambda x: run("demo", "--seconds", SECONDS * x.scale)),
    Case("fit .npz", ROWS, "rows", lambda x: run("fit", x.npz, "-o", "npz.sda")),
    Case("fit .csv", ROWS, "rows", lambda x: run("fit", x.csv, "-o", "csv.sda")),
    Case("fit --classifier", ROWS, "rows", fit_classifier),
    Case("fit pictures", PICTURES, "pictures", lambda x: run("fit", *x.pictures, "-o", "p.sda")),
    Case("embed pictures", PICTURES, "pictures", embed_pictures),
    Case("embed video", VIDEO_SECONDS, "seconds", embed_video),
    Case("replay --report", ROWS, "rows", lambda x: run("replay", x.model, x.npz, "--report", "r")),
    Case("replay files", RECORDINGS, "files", lambda x: run("replay", x.model, *x.recordings)),
    Case("replay pictures", PICTURES, "pictures", replay_pictures),
    Case("refit --pictures", PICTURES, "pictures", refit_pictures),
    Case("project add-camera", CAMERAS, "cameras", project_edit("add-camera", "new", "live.mp4")),
    Case("project set-region", CAMERAS, "cameras", project_edit("set-region", *NEW_REGION)),
    Case("project remove-region", CAMERAS, "cameras", project_edit("remove-region", *OLD_REGION)),
    Case("project remove-camera", CAMERAS, "cameras", project_edit("remove-camera", "live-0")),
    Case("project show", CAMERAS, "cameras", project_edit("show")),
    Case("project groups", PICTURES, "crops", lambda x: run("project", "groups", x.project()[0])),
    Case("project name", PICTURES, "crops", project_name),
    Case("project train", PICTURES, "crops", project_train),
    Case("start", CAMERAS, "cameras", start),
    Case("watch", CAMERAS, "cameras", watch),
    Case("send", ROWS, "rows", send),
    Case("serve start", STREAMS, "streams", lambda x: serve(x, stop=False)),
    Case("serve stop", STREAMS, "streams", lambda x: serve(x, stop=True)),
    Case("rebalance", STREAMS, "streams", rebalance),
    Case("status", STREAMS, "streams", lambda x: x.ask("status")),
    Case("status ID", STREAMS, "streams", lambda x: x.ask("status", x.streams[0])),
    Case("export", STREAMS, "streams", lambda x: x.ask("export", x.streams[0], "-o", "a.onnx")),
    Case("review page", STREAMS, "streams", review_page),
    Case("review -o", STREAMS, "streams", lambda x: x.ask("review", "-o", "review.csv")),
    Case("review --audit", STREAMS, "streams", lambda x: x.ask("review", "--audit", "-o", "a.csv")),
    Case("label", LABELS * STREAMS, "labels", lambda x: x.labelling),
    Case("labelled", LABELS * STREAMS, "labels", lambda x: x.ask_labelled("labelled")),
    Case("labelled -o", LABELS * STREAMS, "labels", lambda x: x.ask_labelled(*EXPORT_LABELS)),
    Case("classes add", STREAMS, "streams", lambda x: x.ask_labelled("classes", "add", "2")),
    Case("refit", STREAMS, "streams", lambda x: x.ask_labelled("refit", "-o", "next.sda")),
    Case("rollout", STREAMS, "streams", lambda x: x.rolling_out),
    Case("rollout --back", STREAMS, "streams", roll_back),
    Case("stream freeze", STREAMS, "streams", lambda x: x.ask("stream", "freeze", *x.streams)),
    Case("stream forget", STREAMS, "streams", lambda x: x.ask("stream", "forget", *x.streams)),
)
