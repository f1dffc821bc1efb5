"""The life of a frame: its regions go through the backbone to the daemon, and answers go out."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event
from typing import NoReturn

import numpy as np

from streamda.arrays import Matrix
from streamda.cameras.cameras import Cameras, Shot
from streamda.cameras.crops import Ask, CropStore
from streamda.cameras.following import Follower, Served
from streamda.cameras.mqtt import Publisher
from streamda.cameras.outputs import JsonLines, Metrics, Output, Result
from streamda.client.client import Client
from streamda.client.records import Prediction
from streamda.daemon import logs
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import Config
from streamda.pictures.names import crop_name
from streamda.pictures.regions import WHOLE_FRAME
from streamda.wire.messages import Refusal

_OTHER_BACKBONE = ("wrong_extractor", "wrong_width")


def watch(
    config: Config, connect: Callable[[], Client], source: str | None, stopping: Event
) -> None:
    with ExitStack() as stack:
        outputs = _open_outputs(config, stack)
        # Each thread has a client of its own, so that its questions delay no frame.
        client, for_store, for_follower = (stack.enter_context(connect()) for _ in range(3))
        client.source = for_follower.source = source
        store = _open_store(config, stack, partial(_needed, for_store))
        follower = stack.enter_context(closing(Follower(config, for_follower)))
        follower.start(stopping)
        cameras = stack.enter_context(closing(Cameras(config.cameras, outputs)))
        logs.info("watching", cameras=len(config.cameras))

        for shots in filter(None, cameras.rounds(stopping)):
            away = None  # One time-out a round is enough to know.
            served = dict(follower.served)
            for shot, rows in zip(shots, _embed(served, shots), strict=True):
                refs, trouble = _refs(shot, config), away
                if store:
                    store.add(shot.camera, refs, list(shot.crops.values()))
                try:
                    if rows is None:
                        trouble = "its source model has no backbone that this machine can load"
                    elif not away:
                        answer = _ask(client, follower, served[shot.camera], shot, rows, refs)
                        results = _results(shot, answer, refs)
                        for output in outputs:
                            output.publish(results)
                except TimeoutError as error:
                    trouble = away = f"the daemon is away: {error}"
                except Refusal as refusal:
                    trouble = f"the daemon refuses it: {refusal}"
                cameras.report(shot.camera, trouble)
        if cameras.failed and not stopping.is_set():
            raise ValueError(f"ended without answers for {', '.join(cameras.failed)}")


def collect(config: Config, stopping: Event) -> None:
    """Only keep crops, for a first model to be fitted on."""

    def refuse(camera: str) -> NoReturn:
        """No daemon says which crops have labels, so none may be deleted."""
        raise OSError(f"{camera}'s share is full; take crops away, or raise `megabytes`")

    with ExitStack() as stack:
        if not (store := _open_store(config, stack, refuse)):
            raise ValueError('--collect needs a place for the crops: add crops.folder = "crops"')
        cameras = stack.enter_context(closing(Cameras(config.cameras)))
        for shots in cameras.rounds(stopping):
            for shot in shots:
                store.add(shot.camera, _refs(shot, config), list(shot.crops.values()))
                cameras.report(shot.camera, None)


def _open_outputs(config: Config, stack: ExitStack) -> list[Output]:
    outputs: list[Output] = []
    # With a broker and no file, every result would otherwise land in the service's log.
    if config.results or not config.mqtt:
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
    if all(shot.refs) and not config.crops:
        return list(filter(None, shot.refs))
    return [crop_name(shot.camera, region, shot.time) for region in shot.crops]


def _embed(served: dict[str, Served], shots: list[Shot]) -> list[Matrix | None]:
    """Each shot's rows, from one batch for each backbone. Cameras differ during a rollout."""
    groups: dict[Backbone, list[Shot]] = defaultdict(list)
    for shot in shots:
        if shot.camera in served:
            groups[served[shot.camera].backbone].append(shot)
    rows: dict[str, Matrix] = {}
    for backbone, group in groups.items():
        vectors = backbone.embed([backbone.resize(c) for x in group for c in x.crops.values()])
        parts = np.split(vectors, np.cumsum([len(shot.crops) for shot in group])[:-1])
        rows.update(zip((shot.camera for shot in group), parts, strict=True))
    return [rows.get(shot.camera) for shot in shots]


def _ask(
    client: Client, follower: Follower, served: Served, shot: Shot, rows: Matrix, refs: list[str]
) -> Prediction:
    """Until a new backbone has arrived, the model that matches the old one goes on answering."""
    client.extractor = str(served.backbone.extractor)
    try:
        return client.predict(shot.camera, rows, refs=refs)
    except Refusal as refusal:
        if refusal.code not in _OTHER_BACKBONE:
            raise
    follower.hurry()
    return client.predict_with(served.fingerprint, shot.camera, rows)


def _results(shot: Shot, answer: Prediction, refs: list[str]) -> list[Result]:
    lag = round(time.monotonic() - shot.arrived, 3)
    return [
        Result(shot.time, shot.camera, region, label, round(confidence, 4), answer.model, ref, lag)
        for region, label, confidence, ref in zip(
            shot.crops, answer.labels, answer.confidence, refs, strict=True
        )
    ]
