"""The life of a frame: its regions go through the backbone to the daemon, and answers go out."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from streamda.arrays import Matrix
from streamda.client.client import Client
from streamda.daemon import logs
from streamda.inputs import REF_CHARACTERS
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.regions import WHOLE_FRAME, fragment
from streamda.pictures.watch.cameras import Cameras, Shot
from streamda.pictures.watch.config import Config
from streamda.pictures.watch.crops import CropStore, Wanted
from streamda.pictures.watch.mqtt import Publisher
from streamda.pictures.watch.names import crop_name
from streamda.pictures.watch.outputs import JsonLines, Metrics, Output, Result
from streamda.wire.messages import Refusal

# The daemon has another model now. A new start finds out which backbone that one needs.
_FATAL = ("wrong_extractor", "wrong_width", "bad_source", "wrong_source")


def watch(
    config: Config, connect: Callable[[], Client], source: str | None, stopping: Event
) -> None:
    with ExitStack() as stack:
        outputs = _open_outputs(config, stack)
        # The store's thread has a client of its own, so that its questions delay no frame.
        client, asker = stack.enter_context(connect()), stack.enter_context(connect())
        client.source = source
        store = _open_store(config, stack, partial(_wanted_refs, asker, {}))
        if not (backbone := _backbone(config, client, stopping)):
            return
        client.extractor = str(backbone.extractor)
        cameras = stack.enter_context(closing(Cameras(config.cameras, outputs)))
        logs.info("watching", cameras=len(config.cameras), backbone=str(backbone.extractor))

        for shots in filter(None, cameras.rounds(stopping)):
            refs = [_refs(shot, config) for shot in shots]
            if store:
                for shot, names in zip(shots, refs, strict=True):
                    store.add(shot.camera, names, list(shot.crops.values()))
            away = None  # One time-out a round is enough to know.
            for shot, rows, names in zip(shots, _embed(backbone, shots), refs, strict=True):
                trouble = away
                try:
                    if not away:
                        results = _ask(client, shot, rows, names)
                        for output in outputs:
                            output.publish(results)
                except TimeoutError as error:
                    trouble = away = f"the daemon is away: {error}"
                except Refusal as refusal:
                    # A rollout may reach one camera first, which must not stop the others.
                    others = config.cameras.keys() - {*cameras.failed, shot.camera}
                    if refusal.code in _FATAL and not others:
                        raise
                    trouble = f"the daemon refuses it: {refusal}"
                cameras.report(shot.camera, trouble)
        if cameras.failed and not stopping.is_set():
            raise ValueError(f"ended without answers for {', '.join(cameras.failed)}")


def collect(config: Config, stopping: Event) -> None:
    """Only keep crops, for a first model to be fitted on."""
    with ExitStack() as stack:
        if not (store := _open_store(config, stack, lambda camera: ())):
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


def _open_store(config: Config, stack: ExitStack, wanted: Wanted) -> CropStore | None:
    if not (crops := config.crops):
        return None
    store = CropStore(Path(crops.folder), crops.megabytes, config.cameras, wanted)
    return stack.enter_context(closing(store))


def _wanted_refs(client: Client, known: dict[str, list[str]], camera: str) -> list[str]:
    """While the daemon cannot say, those that it named last."""
    with suppress(OSError, Refusal):
        known[camera] = client.refs(camera)
    return known.get(camera, [])


def _backbone(config: Config, client: Client, stopping: Event) -> Backbone | None:
    """The one that the daemon's source model was fitted with. None if stopped before it answers."""
    warned = False
    while not stopping.is_set():
        try:
            return backbone_for(_extractor(config, client), config.backbone)
        except TimeoutError as error:
            if not warned:
                logs.warning("waiting for the daemon", cause=str(error))
            warned = True
    return None


def _extractor(config: Config, client: Client) -> Any:
    """Cameras that the daemon knows may be ahead of their source in a rollout."""
    report = client.status()
    sources, first = report["daemon"]["sources"], next(iter(config.cameras))
    known = [report["streams"].get(name, {}) for name in config.cameras]
    if known[0].get("source") in sources and len({x.get("fingerprint") for x in known}) == 1:
        report = client.status(first)
    elif len(sources) > 1:
        raise ValueError(f"the daemon serves {', '.join(sources)}; name one with --source")
    return report["daemon"]["extractor"]


def _refs(shot: Shot, config: Config) -> list[str]:
    """Paths in the crop store or, without one, in the camera's own folder if it has one."""
    if shot.path and not config.crops:
        boxes = config.cameras[shot.camera].regions.values()
        refs = [f"{shot.path}#{fragment(box)}" for box in boxes] or [shot.path]
        if all(len(ref) <= REF_CHARACTERS and ref.isprintable() for ref in refs):
            return refs
    return [crop_name(shot.camera, region, shot.time) for region in shot.crops]


def _embed(backbone: Backbone, shots: list[Shot]) -> list[Matrix]:
    vectors = backbone.embed([backbone.resize(c) for shot in shots for c in shot.crops.values()])
    return np.split(vectors, np.cumsum([len(shot.crops) for shot in shots])[:-1])


def _ask(client: Client, shot: Shot, rows: Matrix, refs: list[str]) -> list[Result]:
    answer = client.predict(shot.camera, rows, refs=refs)
    lag = round(time.monotonic() - shot.arrived, 3)
    return [
        Result(shot.time, shot.camera, region, label, round(confidence, 4), answer.model, ref, lag)
        for region, label, confidence, ref in zip(
            shot.crops, answer.labels, answer.confidence, refs, strict=True
        )
    ]
