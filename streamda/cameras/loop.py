"""The life of a frame: its regions go through the backbone to the daemon, and answers go out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event
from typing import NoReturn

from streamda.cameras.answers import Tracker, embed
from streamda.cameras.cameras import Cameras, Shot
from streamda.cameras.crops import Ask, CropStore
from streamda.cameras.feeds import Frame
from streamda.cameras.following import Follower
from streamda.cameras.mqtt import Publisher
from streamda.cameras.outputs import DaemonStatus, JsonLines, Metrics, Output
from streamda.client.client import Client
from streamda.daemon import logs
from streamda.pictures.cameras_file import Config
from streamda.pictures.names import crop_name
from streamda.pictures.raw import is_raw
from streamda.pictures.regions import WHOLE_FRAME
from streamda.wire.messages import Refusal

_NO_BACKBONE = "its source model has no backbone that this machine can load"


def watch(
    config: Config,
    connect: Callable[[], Client],
    source: str | None,
    stopping: Event,
    outputs: Sequence[Output] = (),
) -> None:
    """Answer the cameras until `stopping` is set. `outputs` come beside those of the file."""

    def select(camera: str, frame: Frame) -> list[str]:
        return trackers[camera].select(frame, follower.served.get(camera))

    with ExitStack() as stack:
        # Each thread has a client of its own, so that its questions delay no frame.
        clients = (stack.enter_context(connect()) for _ in range(4))
        client, for_store, for_follower, for_status = clients
        client.source = for_follower.source = for_status.source = source
        status = stack.enter_context(closing(DaemonStatus(for_status)))
        outputs = [*_open_outputs(config, stack, has_others=bool(outputs)), *outputs, status]
        store = _open_store(config, stack, partial(_needed, for_store))
        follower = stack.enter_context(closing(Follower(config, for_follower)))
        follower.start(stopping)
        trackers = {name: Tracker(camera) for name, camera in config.cameras.items()}
        cameras = stack.enter_context(closing(Cameras(config, select, outputs)))
        logs.info("watching", cameras=len(config.cameras))

        for shots in cameras.rounds(stopping):
            away = None  # One time-out a round is enough to know.
            rows = embed(shots, trackers)
            for shot in shots:
                tracker, refs = trackers[shot.camera], _refs(shot, config)
                cause = away if tracker.served else _NO_BACKBONE
                try:
                    if not cause:
                        answered = tracker.answer(shot, rows[shot.camera], refs, client, follower)
                except TimeoutError as error:
                    cause = away = f"the daemon is away: {error}"
                    cameras.unanswered(None, cause)
                except Refusal as refusal:
                    cause = f"the daemon refuses it: {refusal}"
                if store:
                    store.add(shot.camera, refs, shot.crops.values(), sent=not cause)
                if cause:
                    tracker.start_over()
                    cameras.unanswered(shot.camera, cause)
                    continue
                results, changes = answered
                for output in outputs:
                    output.publish(results)
                    if changes:
                        output.change(changes)
                cameras.answered(shot.camera, tracker.served and tracker.served.backbone)
        if cameras.failed and not stopping.is_set():
            raise ValueError(f"ended without answers for {', '.join(sorted(cameras.failed))}")


def collect(config: Config, stopping: Event, outputs: Sequence[Output] = ()) -> None:
    """Only keep distinct crops, for a first model to be fitted on."""

    def refuse(camera: str) -> NoReturn:
        """No daemon says which crops have labels, so none may be deleted."""
        raise OSError(f"{camera}'s share is full; take crops away, or raise `megabytes`")

    def select(camera: str, frame: Frame) -> list[str]:
        return trackers[camera].select(frame)

    with ExitStack() as stack:
        if not (store := _open_store(config, stack, refuse)):
            raise ValueError('--collect needs a place for the crops: add crops.folder = "crops"')
        trackers = {name: Tracker(camera) for name, camera in config.cameras.items()}
        cameras = stack.enter_context(closing(Cameras(config, select, outputs)))
        for shots in cameras.rounds(stopping):
            for shot in shots:
                store.add(shot.camera, _refs(shot, config), shot.crops.values(), sent=False)
                cameras.answered(shot.camera)


def _open_outputs(config: Config, stack: ExitStack, *, has_others: bool) -> list[Output]:
    outputs: list[Output] = []
    # Results are printed only if they go nowhere else, or they would fill a service's log.
    if config.results or not (config.mqtt or has_others):
        outputs.append(JsonLines(Path(config.results) if config.results else None))
    if config.metrics:
        outputs.append(stack.enter_context(closing(Metrics(config.metrics, config.cameras))))
    if config.mqtt:
        regions = {name: list(c.regions or WHOLE_FRAME) for name, c in config.cameras.items()}
        outputs.append(stack.enter_context(closing(Publisher(config.mqtt, regions))))
    return outputs


def _open_store(config: Config, stack: ExitStack, ask: Ask) -> CropStore | None:
    if not (crops := config.crops):
        return None
    store = CropStore(Path(crops.folder), crops.megabytes, config.cameras, ask)
    return stack.enter_context(closing(store))


def _needed(client: Client, camera: str) -> tuple[list[str], list[str]]:
    try:
        at_hand, kept = client.refs(camera), client.kept(camera)
    except Refusal as refusal:
        if refusal.code == "unknown_stream":
            return [], []
        raise OSError(f"the daemon does not say which crops have labels: {refusal}") from None
    return [row.ref for row in kept if row.labelled], [*at_hand, *(row.ref for row in kept)]


def _refs(shot: Shot, config: Config) -> list[str]:
    """Paths in the crop store or, without one, in the camera's own folder if it has one."""
    return [
        (None if config.crops else shot.frame.ref(region))
        or crop_name(shot.camera, region, shot.time, is_raw(crop))
        for region, crop in shot.crops.items()
    ]
