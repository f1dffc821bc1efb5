"""Fetches new backbones, embeds labelled crops again for them, and sends the cameras' reports."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from streamda.cameras.crops import mark_labelled
from streamda.cameras.outputs import Output
from streamda.client.client import Client
from streamda.client.records import KeptPicture
from streamda.client.transfers import download
from streamda.daemon import logs
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import Config
from streamda.pictures.refs import PictureFolder
from streamda.wire.cameras import REPEAT_SECONDS, CameraReport
from streamda.wire.messages import Refusal

PAUSE_SECONDS, RETRY_SECONDS = 0.5, 10  # at least, between two looks and after one that failed
AT_ONCE = 256  # pictures that are embedded again; the stream is refitted after each such message


class Served(NamedTuple):
    """A source model of a daemon, and its backbone."""

    fingerprint: str
    extractor: str | None  # as the model has it
    backbone: Backbone


def served_for(client: Client, stream: str, known: Iterable[Served], given: str | None) -> Served:
    """Return the stream's model. Its backbone is fetched, unless it is among those `known`."""
    ask = partial(client.ask_serving, "backbone", stream)
    header, _ = ask()
    if not (backbone := {x.extractor: x.backbone for x in known}.get(header["extractor"])):
        header, carried = download(ask)
        backbone = backbone_for(header["extractor"], given, carried)
    return Served(header["fingerprint"], header["extractor"], backbone)


def embed_again(
    client: Client, stream: str, kept: list[KeptPicture], backbone: Backbone, folder: Path
) -> int:
    """Give kept rows the vectors of a new backbone, and return how many labels lack a picture."""
    waiting, missing = [row for row in kept if not row.embedded], 0
    for start in range(0, len(waiting), AT_ONCE):
        found = {}
        for row in waiting[start : start + AT_ONCE]:
            if picture := PictureFolder(folder).read_kept(stream, row):
                found[row.key] = backbone.resize(picture)
            elif row.labelled:
                missing += 1
        if found:
            rows = backbone.embed(list(found.values()))
            client.embed(stream, rows, list(found), str(backbone.extractor))
    return missing


class Follower(Output):
    """Talks to the daemon on a thread of its own, so that no frame waits for it."""

    def __init__(self, config: Config, client: Client) -> None:
        self._config, self._client = config, client
        self.served: dict[str, Served] = {}  # by camera
        self._reports: dict[str, CameraReport] = {}
        self._sent: dict[str, CameraReport] = {}
        self._said: dict[tuple[str, str], str] = {}
        self._look_at = self._retry_at = 0.0  # the next look at the models, and the earliest one
        self._closed, self._thread = Event(), Thread(target=self._run, daemon=True)

    def start(self, stopping: Event) -> None:
        """Wait for the daemon, and raise unless there is a backbone for some camera."""
        errors = []
        for camera in self._config.cameras:
            while not stopping.is_set() and camera not in self.served:
                try:
                    self._follow_model(camera)
                except TimeoutError as error:
                    self._warn("waiting for the daemon", "", str(error))
                except (ValueError, OSError) as error:
                    if isinstance(error, Refusal) and error.code == "bad_source":
                        raise ValueError(f"{error}; name one with --source") from None
                    errors.append(error)
                    break
        if errors and not self.served:
            raise errors[0]
        self._thread.start()

    def report(self, camera: str, report: CameraReport) -> None:
        self._reports[camera] = report

    def look_soon(self) -> None:
        """Ask the daemon for its models now, rather than at the next regular time."""
        self._look_at = self._retry_at

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(10)

    def _run(self) -> None:
        while not self._closed.wait(PAUSE_SECONDS):
            if time.monotonic() >= self._look_at:
                self._look_at, self._sent = time.monotonic() + REPEAT_SECONDS, {}
                self._for_each_camera(self._follow_model, "backbone not changed")
                self._for_each_camera(self._follow_labels, "labels not embedded")
            self._for_each_camera(self._send_report, "status not sent")

    def _for_each_camera(self, step: Callable[[str], None], failure: str) -> None:
        for camera in takewhile(lambda _: not self._closed.is_set(), self._config.cameras):
            try:
                with suppress(TimeoutError):  # The camera's own frames report an absent daemon.
                    step(camera)
            except Exception as error:  # Whatever it is, the thread must go on.
                if getattr(error, "code", None) != "unknown_stream":  # It has sent no frame yet.
                    self._warn(failure, camera, str(error))
                    self._retry_at = time.monotonic() + RETRY_SECONDS

    def _follow_model(self, camera: str) -> None:
        served = served_for(self._client, camera, self.served.values(), self._config.backbone)
        if served != self.served.get(camera):
            logs.info("backbone in use", camera=camera, backbone=str(served.backbone.extractor))
        self.served[camera] = served

    def _follow_labels(self, camera: str) -> None:
        """Protect the labelled crops, and send vectors for those that a new backbone lacks."""
        kept, crops = self._client.kept(camera, withdrawn=True), self._config.crops
        folder = Path(crops.folder if crops else self._config.cameras[camera].source)
        if crops:
            labelled = {row.ref for row in kept if row.labelled}
            mark_labelled(folder, camera, {row.ref: row.ref in labelled for row in kept})
        if served := self.served.get(camera):
            missing = embed_again(self._client, camera, kept, served.backbone, folder)
            cause = f"{missing:,} are kept, but this backbone cannot use them"
            self._warn("labels without a picture", camera, cause if missing else "")

    def _send_report(self, camera: str) -> None:
        if (report := self._reports.get(camera)) and report != self._sent.get(camera):
            self._sent[camera] = report
            self._client.ask_serving("report", camera, camera=report)

    def _warn(self, event: str, camera: str, cause: str) -> None:
        """Log a warning, unless it is the same as the last one of its kind."""
        if cause and self._said.get((event, camera)) != cause:
            logs.warning(event, **({"camera": camera} if camera else {}), cause=cause)
        self._said[event, camera] = cause
