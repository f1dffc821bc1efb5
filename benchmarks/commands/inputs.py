"""The files, folders and daemon that the commands are measured on."""

import csv
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.commands.timing import Cost, run
from harness.archives import PARKING_SOURCE, in_order, unpack
from harness.daemons import running_daemon
from harness.films import parking_lot
from harness.pictures import write_video
from harness.states import seed_state
from harness.suites import domains
from streamda import Client, SourceModel
from streamda.jobs import Progress
from streamda.pictures.backbone.loading import Choice
from streamda.pictures.fitting import fit_folders
from streamda.pictures.names import crop_name

# The usual sizes.
ROWS, PICTURES, STREAMS, CAMERAS, RECORDINGS = 1500, 200, 30, 2, 2
LABELS = 5  # for each stream
SHORT_ROWS, VIDEO_SECONDS = 500, 10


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
        return unpack(self.data, "cnrpark", Path("archive"))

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
        folders, choice = [self.archive / PARKING_SOURCE], Choice("builtin")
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
            for number, file in enumerate(in_order(camera)):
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
