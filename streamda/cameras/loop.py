"""The main loop of `watch`, which sends regions to the daemon and its answers to the outputs."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

from streamda.cameras.cameras import take_shots
from streamda.cameras.crops import CropStore
from streamda.cameras.following import Follower
from streamda.cameras.mqtt import Publisher
from streamda.cameras.outputs import JsonLines, Metrics, Output
from streamda.client.client import Client
from streamda.daemon import logs
from streamda.pictures.cameras_file import Config
from streamda.pictures.regions import WHOLE_FRAME
from streamda.wire.messages import Refusal

_NO_BACKBONE = "its source model has no backbone that this machine can load"


def watch(
    config: Config,
    connect: Callable[[], Client],
    source: str | None,
    stopping: Event,
    others: Sequence[Output] = (),
) -> None:
    """Answer the cameras until `stopping` is set. `others` are further outputs."""
    with ExitStack() as stack:
        # Each thread has a client of its own, so that its questions delay no frame.
        client, for_store, for_follower = (stack.enter_context(connect()) for _ in range(3))
        client.source = for_follower.source = source
        follower = stack.enter_context(closing(Follower(config, for_follower)))
        outputs = [*others, follower]
        # Results are printed only if they go nowhere else, or they would fill a service's log.
        if config.results or not (config.mqtt or others):
            outputs.append(JsonLines(Path(config.results) if config.results else None))
        if config.metrics:
            outputs.append(stack.enter_context(closing(Metrics(config.metrics, config.cameras))))
        if config.mqtt:
            regions = {name: list(c.regions or WHOLE_FRAME) for name, c in config.cameras.items()}
            outputs.append(stack.enter_context(closing(Publisher(config.mqtt, regions))))
        store = None
        if config.crops:
            store = stack.enter_context(closing(CropStore(config.crops, config.cameras, for_store)))
        follower.start(stopping)
        logs.info("watching", cameras=len(config.cameras))

        shots = stack.enter_context(closing(take_shots(config, follower.served, outputs, stopping)))
        away, away_at = "", -math.inf
        for camera, shot in shots:
            cause = None
            try:
                if not camera.tracker.served:
                    cause = _NO_BACKBONE
                elif shot.frame.arrived < away_at:  # It waited while another frame timed out.
                    cause = away
                else:
                    results, changes = camera.tracker.answer(shot, client, follower)
            except TimeoutError as error:
                cause = away = f"the daemon is away: {error}"
                away_at = time.monotonic()
            except Refusal as refusal:
                cause = f"the daemon refuses it: {refusal}"
            if store:
                store.add(camera.name, shot.refs.values(), shot.crops.values(), sent=not cause)
            if cause:
                camera.unanswered(cause)
                continue
            for output in outputs:
                output.publish(results)
                if changes:
                    output.change(changes)
            camera.answered()


def collect(config: Config, stopping: Event, outputs: Sequence[Output] = ()) -> None:
    """Only keep distinct crops, for a first model to be fitted on."""
    if not config.crops:
        raise ValueError('--collect needs a place for the crops: add crops.folder = "crops"')
    with (
        closing(CropStore(config.crops, config.cameras, None)) as store,
        closing(take_shots(config, {}, outputs, stopping)) as shots,
    ):
        for camera, shot in shots:
            store.add(camera.name, shot.refs.values(), shot.crops.values(), sent=False)
            camera.answered()
