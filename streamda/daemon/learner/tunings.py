"""Which stream is tuned next: those asked for, then whichever has waited longest."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.settings import Settings
from streamda.dann.job import Job
from streamda.dann.schedule import is_due
from streamda.dann.trainer import ProcessTrainer, Trainer, open_network
from streamda.dann.training import torch_installed
from streamda.extras import TRAIN, install_command
from streamda.wire.messages import Refusal

OUTCOMES = ("promoted", "refused", "failed", "timeout")
LOOK_EVERY_SECONDS = 1.0


def open_trainer(settings: Settings) -> tuple[Trainer | None, str]:
    """The trainer that the settings ask for, if any, and the same in words."""
    every = f"every {settings.tune_every:g} s and after a change of scene"
    if not settings.tune_every:
        return None, "off: set --tune-every above 0 to turn it on"
    if settings.dask is not None:
        from streamda.dann.cluster import DaskTrainer  # an optional extra

        logs.adopt("distributed")
        tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
        return DaskTrainer(settings.dask, settings.tune_time_limit, *tls), f"on Dask, {every}"
    if not torch_installed():
        return None, f"off: install torch ({install_command(*TRAIN)}) or pass --dask ADDRESS"
    return ProcessTrainer(settings.tune_time_limit, settings.tune_cpu_share), f"on, {every}"


class Tunings:
    """Keeps the trainer's slots filled. `wake` is called from its thread when a job has ended."""

    def __init__(
        self, trainer: Trainer | None, words: str, settings: Settings, wake: Callable[[], None]
    ) -> None:
        self._trainer, self.words, self._wake = trainer, words, wake
        self._every, self._settings = settings.tune_every, settings.tuning()
        self._requested: dict[Stream, None] = {}
        self._running: dict[Future[bytes], int] = {}  # each with the scene that it trains on
        self._training: dict[Stream, Future[bytes]] = {}  # those whose result is still wanted
        self._failures: dict[Stream, str] = {}
        self._next_look = 0.0
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))

    def request(self, stream: Stream) -> None:
        if self._trainer is None:
            raise Refusal("not_possible", f"tuning is {self.words}")
        if stream.tuning_input() is None:
            if stream.status.frozen:
                cause = "it is frozen; resume it first"
            elif stream.status.feed != "ok":
                cause = f"its feed is {stream.status.feed}"
            else:
                cause = "it has not learned from enough rows yet"
            raise Refusal("not_possible", f"this stream cannot be tuned now: {cause}")
        self._requested[stream] = None
        self._next_look = 0

    def abandon(self, stream: Stream) -> None:
        """Nothing that was trained on a stream's past may reach it after a reset."""
        self._requested.pop(stream, None)
        self._failures.pop(stream, None)
        self._training.pop(stream, None)

    def describe(self, stream: Stream) -> str:
        if self._trainer is None:
            return self.words
        if stream in self._training:
            return "training"
        if stream in self._requested:
            return "waiting for the trainer"
        if stream.status.in_shadow:
            return "a candidate is being judged on new rows"
        if (failure := self._failures.get(stream)) is not None:
            return f"the last tuning failed: {failure}"
        if (misses := stream.tuned.misses(stream.status)) > 1:
            return f"less often, since the last {misses} tunings gained nothing"
        return self.words

    def advance(self, streams: Iterable[Stream]) -> None:
        """Collect the jobs that have ended, and start new ones."""
        if self._trainer is None:
            return
        for job in [job for job in self._running if job.done()]:
            self._next_look = 0
            scene = self._running.pop(job)
            for stream in [stream for stream, its in self._training.items() if its is job]:
                self._collect(stream, scene)
        if len(self._running) < self._trainer.slots and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS
            for stream in self._in_line(streams):
                self._requested.pop(stream, None)
                self._submit(self._trainer, stream)
                if len(self._running) == self._trainer.slots:
                    break

    def close(self) -> None:
        if self._trainer is not None:
            self._trainer.close()

    def _in_line(self, streams: Iterable[Stream]) -> list[Stream]:
        now = time.time()
        due = [
            stream
            for stream in streams
            if stream not in self._requested
            and is_due(stream.status, stream.tuned, (now - stream.tuned_at) / self._every)
        ]
        line = [*self._requested, *sorted(due, key=lambda stream: stream.tuned_at)]
        return [stream for stream in line if stream not in self._training]

    def _submit(self, trainer: Trainer, stream: Stream) -> None:
        if (rows := stream.tuning_input()) is None:
            return
        job = trainer.submit(Job(rows, self._settings, seed=stream.status.rows_learned))
        self._running[job], self._training[stream] = rows.scene, job
        job.add_done_callback(lambda _: self._wake())
        stream.mark_tuned()
        logs.info("tuning started", stream=stream.name)

    def _collect(self, stream: Stream, scene: int) -> None:
        try:
            network = open_network(self._training.pop(stream).result())
        except Exception as error:  # whatever a trainer does wrong costs this job only
            self.outcomes["timeout" if isinstance(error, TimeoutError) else "failed"] += 1
            self._failures[stream] = str(error)
            logs.warning("tuning failed", stream=stream.name, reason=str(error))
            return
        self._failures.pop(stream, None)
        logs.info("tuning finished", stream=stream.name)
        stream.offer(network, scene)
