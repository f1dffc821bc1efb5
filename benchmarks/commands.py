"""What every command costs at its usual size, and at ten times that.

    python -m benchmarks.commands DATA_FOLDER [COMMAND...]

Each command runs as users run it, in a new Python. Its CPU time includes that of the daemons which
work for it, and its memory is that of its own processes.
"""

import argparse
import csv
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp, mkstemp
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.tables import print_table
from harness.daemons import running_daemon
from harness.films import parking_lot
from harness.pictures import write_video
from harness.states import seed_state
from harness.suites import domains
from streamda import Client, SourceModel
from streamda.cli.main import COMMANDS
from streamda.jobs import Progress
from streamda.pictures.backbone.loading import Choice, backbone_for
from streamda.pictures.cache import cache_folder
from streamda.pictures.fitting import fit_folders
from streamda.pictures.names import crop_name
from streamda.pictures.stills import read_picture
from streamda.wire import keys

PROGRAM = [sys.executable, "-u", "-m", "streamda"]
SAMPLE_SECONDS, PATIENCE = 0.05, 1800
# The usual sizes.
ROWS, PICTURES, STREAMS, CAMERAS, RECORDINGS, SECONDS = 1500, 200, 30, 2, 2, 3
LABELS = 5  # for each stream
SHORT_ROWS, VIDEO_SECONDS = 500, 10
EXPORT_LABELS = "labelled", "-o", "labels.npz"
REGION = "new", 0, 0, 100, 100


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cpu_seconds() -> float:
    """Return the CPU time of all processes that this one has started, living or ended."""
    total = os.times().children_user + os.times().children_system
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Command:
    """A running `streamda` command. It is stopped at the end of a `with` block."""

    def __init__(self, *arguments: object) -> None:
        self._began = time.perf_counter(), cpu_seconds()
        descriptor, self._log = mkstemp(".log", dir=".")
        with os.fdopen(descriptor, "w") as log:
            command = [*PROGRAM, *map(str, arguments)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    @property
    def printed(self) -> str:
        return Path(self._log).read_text()

    def until(self, is_ready: Callable[[str], bool] | None = None) -> Cost:
        """Wait until the command has printed what is wanted, or else until it has ended well."""
        memory, sampled = [0.0], 0.0
        while self._process.poll() is None and not (is_ready and is_ready(self.printed)):
            if time.perf_counter() > self._began[0] + PATIENCE:
                raise TimeoutError(f"{self._process.args} hangs:\n{self.printed}")
            if time.perf_counter() > sampled + SAMPLE_SECONDS:
                memory.append(self._megabytes())
                sampled = time.perf_counter()
            time.sleep(0.005)
        if self._process.returncode != (None if is_ready else 0):
            raise ChildProcessError(f"{self._process.args} failed:\n{self.printed}")
        seconds, cpu = time.perf_counter() - self._began[0], cpu_seconds() - self._began[1]
        return Cost(seconds, cpu, max(memory))

    def stop(self) -> Cost:
        self._began = time.perf_counter(), cpu_seconds()
        self._process.send_signal(signal.SIGTERM)
        return self.until()

    def _megabytes(self) -> float:
        total = 0
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                total += process.memory_info().rss
        return total / 1e6


def run(*arguments: object) -> Cost:
    with Command(*arguments) as command:
        return command.until()


class Inputs:
    """The parking data at one scale, in the working folder. Each input is made on first use."""

    def __init__(self, data: Path, scale: int, cleanup: ExitStack) -> None:
        self.data, self.scale, self.cleanup = data, scale, cleanup
        *cameras, self.source = domains(data, "parking")
        self.rows = np.concatenate([each.features for each in cameras])
        self.labels = np.concatenate([each.labels for each in cameras])
        self.streams = [f"camera-{number}" for number in range(STREAMS * scale)]

    @cached_property
    def model(self) -> str:
        SourceModel.fit(self.source.features, self.source.labels).save("model.sda")
        return "model.sda"

    @cached_property
    def npz(self) -> str:
        rows = slice(ROWS * self.scale)
        np.savez("rows.npz", features=self.rows[rows], labels=self.labels[rows])
        return "rows.npz"

    @cached_property
    def csv(self) -> str:
        table = np.c_[self.rows, self.labels][: ROWS * self.scale]
        header = ",".join([*(f"emb_{number}" for number in range(self.rows.shape[1])), "label"])
        np.savetxt("rows.csv", table, "%.6g", ",", header=header, comments="")
        return "rows.csv"

    @cached_property
    def recordings(self) -> list[str]:
        files = [f"recording-{number}.npz" for number in range(RECORDINGS * self.scale)]
        for number, file in enumerate(files):
            rows = slice(number * SHORT_ROWS, (number + 1) * SHORT_ROWS)
            np.savez(file, features=self.rows[rows], labels=self.labels[rows])
        return files

    @cached_property
    def archive(self) -> Path:
        with zipfile.ZipFile(self.data / "cnrpark_pictures.zip") as archive:
            archive.extractall("archive")
        return Path("archive")

    @cached_property
    def pictures(self) -> list[Path]:
        """A folder for each of four cameras, with the same share of each camera's pictures."""
        files = sorted(self.archive.glob("*/*/*.jpg"))
        for place in np.linspace(0, len(files) - 1, PICTURES * self.scale).astype(int):
            target = "pictures" / files[place].relative_to(self.archive)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files[place], target)
        return sorted(Path("pictures").iterdir())

    @cached_property
    def picture_model(self) -> str:
        """A model on the built-in backbone, so that a network's time hides none of streamda's."""
        folders, choice = [self.archive / "cameraB"], Choice("builtin")
        fit_folders(folders, choice=choice, progress=Progress(), train=False).save("builtin.sda")
        return "builtin.sda"

    def film(self, name: str, seconds: int) -> dict[str, list[int]]:
        """Write a video of ten slots whose scene changes every second, and return their boxes."""
        lot = parking_lot(self.archive / "camera3")
        frames = (lot.scenes[number // 10 % len(lot.scenes)] for number in range(10 * seconds))
        write_video(Path(name), frames)
        return lot.boxes

    @cached_property
    def cameras_file(self) -> str:
        boxes, lines = self.film("live.mp4", VIDEO_SECONDS), ['crops.folder = "crops"']
        for number in range(CAMERAS * self.scale):
            lines += [f"[cameras.live-{number}]", f"source = '{Path('live.mp4').resolve()}'"]
            lines += ["rate = 1", *(f"regions.{slot} = {box}" for slot, box in boxes.items())]
        Path("cameras.toml").write_text("\n".join(lines))
        return "cameras.toml"

    def project(self) -> tuple[Path, dict[str, list[Path]]]:
        """Return a new folder for `start` that holds unnamed crops, and those crops by class."""
        folder, crops = Path(mkdtemp(dir=".")), {"busy": [], "free": []}
        lines = [f"cameras.{camera.name}.source = '.'" for camera in self.pictures]
        (folder / "cameras.toml").write_text("\n".join(lines))
        for camera in self.pictures:
            for number, file in enumerate(sorted(camera.glob("*/*.jpg"), key=lambda x: x.name)):
                taken = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
                crop = folder / "crops" / crop_name(camera.name, "frame", taken)
                crop.parent.mkdir(parents=True, exist_ok=True)
                crops[file.parent.name].append(shutil.copyfile(file, crop))
        return folder, crops

    def state(self) -> Path:
        """Return a new state folder, whose streams have each learned 600 to 1,200 rows."""
        ages = np.linspace(600, 1200, len(self.streams)).astype(int).tolist()
        folder, model = Path(mkdtemp(dir=".")), SourceModel.load(self.model)
        seed_state(folder, model, self.rows, dict(zip(self.streams, ages, strict=True)))
        return folder

    @cached_property
    def endpoint(self) -> str:
        daemon = self.cleanup.enter_context(running_daemon(self.model, state=self.state()))
        return daemon.endpoint

    def ask(self, *arguments: object) -> Cost:
        """Run a command on the daemon that holds all the streams."""
        return run(*arguments, "--to", self.endpoint)

    @cached_property
    def labelling(self) -> Cost:
        """Give every stream its labels, once, and return what `streamda label` took for that."""
        with Client(self.endpoint, 60) as client:
            items = [item for name in self.streams for item in client.review(name, LABELS)]
        with Path("labels.csv").open("w", newline="") as file:
            rows = [(x.stream, x.ref, self.labels[int(x.ref.partition("~")[0])]) for x in items]
            csv.writer(file).writerows([("stream", "ref", "label"), *rows])
        return self.ask("label", "labels.csv")

    def ask_labelled(self, *arguments: object) -> Cost:
        """Run a command on that daemon, once its streams have their labels."""
        assert self.labelling
        return self.ask(*arguments)

    @cached_property
    def rolling_out(self) -> Cost:
        """Roll another model out to that daemon, once, and return what that took."""
        SourceModel.fit(self.rows[-ROWS:], self.labels[-ROWS:]).save("other.sda")
        return self.ask_labelled("rollout", "other.sda", "--force")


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
            files = sorted(camera.glob("*/*.jpg"), key=lambda file: file.name)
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
    Case("project set-region", CAMERAS, "cameras", project_edit("set-region", "live-0", *REGION)),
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


def measure(cases: list[Case], data: Path, scale: int) -> dict[Case, Cost]:
    """Run the cases in a new folder. Their cache holds the exported backbones, but no vectors."""
    costs, exports = {}, cache_folder() / "backbones"
    exports.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, chdir(scratch), ExitStack() as cleanup:
        inputs = Inputs(data, scale, cleanup)
        cleanup.callback(os.environ.update, STREAMDA_CACHE=str(exports.parent))
        for case in cases:
            os.environ["STREAMDA_CACHE"] = cache = mkdtemp(dir=scratch)
            Path(cache, "backbones").symlink_to(exports)
            costs[case] = case.measure(inputs)
            print(case.name, f"× {scale}:", *(f"{x:.2f}" for x in costs[case]), file=sys.stderr)
    return costs


def row(case: Case, usual: Cost, large: Cost | None) -> list[str]:
    forms = ".2f", ".2f", ",.0f"
    before = [format(figure, form) for figure, form in zip(usual, forms, strict=True)]
    if large is None:
        return [f"`{case.name}`", "", *before, ""]
    after = [format(figure, form) for figure, form in zip(large, forms, strict=True)]
    pairs = map(" → ".join, zip(before, after, strict=True))
    ratio = large.cpu_seconds / usual.cpu_seconds
    return [f"`{case.name}`", f"{case.size:,} {case.unit}", *pairs, f"{ratio:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("commands", nargs="*", help="such as `fit`, `'fit .csv'` or `help`")
    arguments = parser.parse_args()
    if missing := set(COMMANDS) - {case.name.split()[0] for case in CASES}:
        raise SystemExit(f"these commands have no case: {', '.join(sorted(missing))}")
    names = {case: {case.name, case.name.lstrip("-").split()[0]} for case in CASES}
    if unknown := set(arguments.commands).difference(*names.values()):
        parser.error(f"there is no case called {min(unknown)!r}")
    cases = [x for x in CASES if not arguments.commands or names[x] & set(arguments.commands)]

    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # The commands run elsewhere.
    usual = measure(cases, arguments.data.resolve(), 1)
    large = measure([case for case in cases if case.size], arguments.data.resolve(), 10)
    header = "command", "usual size", "seconds", "CPU-seconds", "peak MB", "CPU ratio"
    print_table(header, (row(case, usual[case], large.get(case)) for case in cases))


if __name__ == "__main__":
    main()
