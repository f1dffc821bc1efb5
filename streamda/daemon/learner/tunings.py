"""Chooses which stream is tuned next: one that was asked for, or whichever has waited longest."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from streamda.adaptation.adapter import Adapter
from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.settings import Settings
from streamda.dann.job import Job
from streamda.dann.schedule import is_due
from streamda.dann.trainer import ProcessTrainer, Trainer, open_network, run
from streamda.extras import TRAIN, install_command, torch_installed
from streamda.wire.messages import Refusal

LOOKS_A_SECOND = 100  # The streams are searched for a due one at this rate, so idling costs little.
TRAINING, WAITING = "training", "waiting for the trainer"


def open_trainer(settings: Settings) -> tuple[Trainer | None, str]:
    """Return the trainer that the settings ask for, if any, and the same in words."""
    every = f"every {settings.tune_every:g} s and after a change of scene"
    if not settings.tune_every:
        return None, "off: set --tune-every above 0 to turn it on"
    if settings.dask is not None:
        from streamda.dann.cluster import DaskTrainer  # an optional extra

        dask_log = logging.getLogger("distributed")  # Its own handler would bypass our format.
        dask_log.handlers.clear()
        dask_log.propagate = True
        tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
        return DaskTrainer(settings.dask, settings.tune_time_limit, *tls), f"on Dask, {every}"
    if not torch_installed():
        return None, f"off: install torch ({install_command(*TRAIN)}) or pass --dask ADDRESS"
    return ProcessTrainer(settings.tune_time_limit, settings.tune_cpu_share), f"on, {every}"


class Tunings:
    """Keeps the trainer's slots filled. `wake` is called from its thread when a job has ended."""

    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._settings, self._wake = settings, wake
        self._trainer, self.words = open_trainer(settings)
        self._states: dict[Stream, str] = {}  # WAITING, TRAINING, or why the last tuning failed
        self._jobs: dict[Stream, tuple[Future[bytes], int]] = {}  # each with its scene's number
        self._next_look = 0.0
        self.outcomes = Counter(promoted=0, refused=0, failed=0, timeout=0)

    def request(self, stream: Stream) -> None:
        if self._trainer is None:
            raise Refusal("not_possible", f"tuning is {self.words}")
        if stream.ask(Adapter.tuning_input) is None:
            needs = "it needs a feed that is ok and enough rows; if it is frozen, resume it first"
            raise Refusal("not_possible", f"this stream cannot be tuned now: {needs}")
        if self._states.get(stream) != TRAINING:
            self._states[stream], self._next_look = WAITING, 0

    def abandon(self, stream: Stream) -> None:
        """Drop the stream's request for a tuning, and the result of any that is under way."""
        self._states.pop(stream, None)

    def describe(self, stream: Stream) -> str:
        state = self._states.get(stream)
        if stream.status.in_shadow and state not in (TRAINING, WAITING):
            return "a candidate is being judged on new rows"
        if not state and self._trainer and (n := stream.progress.tuned.misses(stream.status)) > 1:
            return f"less often, since the last {n} tunings gained nothing"
        return state or self.words

    def advance(self, streams: Collection[Stream]) -> None:
        """Collect the jobs that have ended, and start new ones."""
        for stream in [stream for stream, (job, _) in self._jobs.items() if job.done()]:
            self._collect(stream, *self._jobs.pop(stream))
        trainer = self._trainer
        if trainer and len(self._jobs) < trainer.slots and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 1 + len(streams) / LOOKS_A_SECOND
            line = sorted(filter(self._is_due, streams), key=lambda each: each.progress.tuned_at)
            for stream in [*(x for x, state in self._states.items() if state == WAITING), *line]:
                if len(self._jobs) < trainer.slots and stream not in self._jobs:
                    with suppress(Refusal):  # An error has stopped this stream's learning.
                        self._submit(trainer, stream)

    def close(self) -> None:
        if self._trainer is not None:
            self._trainer.close()

    def _is_due(self, stream: Stream) -> bool:
        periods = (time.time() - stream.progress.tuned_at) / self._settings.tune_every
        return is_due(stream.status, stream.progress.tuned, periods)

    def _submit(self, trainer: Trainer, stream: Stream) -> None:
        self.abandon(stream)
        if rows := stream.ask(Adapter.tuning_input):
            tuning = Job(rows, self._settings.tuning(), stream.status.rows_learned)
            job = trainer.submit(partial(run, tuning))
            self._jobs[stream], self._states[stream] = (job, rows.scene), TRAINING
            job.add_done_callback(lambda _: self._wake())
            stream.progress.tuned = stream.progress.tuned.next(stream.status)
            stream.progress.tuned_at = time.time()
            stream.on_change(stream)
            logs.info("tuning started", stream=stream.name)

    def _collect(self, stream: Stream, job: Future[bytes], scene: int) -> None:
        self._next_look = 0
        if self._states.get(stream) != TRAINING:
            return
        try:
            network = open_network(job.result())
        except Exception as error:  # Whatever a trainer does wrong costs this job only.
            self.outcomes["timeout" if isinstance(error, TimeoutError) else "failed"] += 1
            self._states[stream] = f"the last tuning failed: {error}"
            logs.warning("tuning failed", stream=stream.name, reason=str(error))
            return
        logs.info("tuning finished", stream=stream.name)
        stream.change(lambda adapter: adapter.offer(network, scene))
        del self._states[stream]
