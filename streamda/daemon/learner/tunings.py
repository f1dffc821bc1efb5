"""Which stream is tuned next: those asked for, then whichever has waited longest."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Pupil
from streamda.daemon.settings import Settings
from streamda.tuning.job import Job, torch_installed
from streamda.tuning.runtime import OnnxNetwork
from streamda.tuning.schedule import Mark, is_due
from streamda.tuning.trainer import ProcessTrainer, Trainer
from streamda.wire.messages import Refusal

OUTCOMES = ("promoted", "refused", "failed", "timeout")
LOOK_EVERY_SECONDS = 1.0


class Running(NamedTuple):
    pupil: Pupil
    scene: int


def open_trainer(settings: Settings) -> tuple[Trainer | None, str]:
    """The trainer that the settings ask for, if any, and the same in words."""
    every = f"every {settings.tune_every:g} s and after a change of scene"
    if not settings.tune_every:
        return None, "off: set --tune-every above 0 to turn it on"
    if settings.dask is not None:
        from streamda.tuning.cluster import DaskTrainer  # an optional extra

        tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
        return DaskTrainer(settings.dask, settings.tune_time_limit, *tls), f"on Dask, {every}"
    if not torch_installed():
        return None, "off: install torch (pip install 'streamda[train]') or pass --dask ADDRESS"
    return ProcessTrainer(settings.tune_time_limit, settings.tune_cpu_share), f"on, {every}"


class Tunings:
    """Keeps the trainer's slots filled. `wake` is called from its thread when a job has ended."""

    def __init__(
        self, trainer: Trainer | None, words: str, settings: Settings, wake: Callable[[], None]
    ) -> None:
        self._trainer, self.words, self._wake = trainer, words, wake
        self._every, self._settings = settings.tune_every, settings.tuning()
        self._requested: dict[Pupil, None] = {}
        self._running: dict[Future[bytes], Running | None] = {}  # None: its result is not wanted
        self._failures: dict[Pupil, str] = {}
        self._next_look = 0.0
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))

    def request(self, pupil: Pupil) -> None:
        if self._trainer is None:
            raise Refusal("not_possible", f"tuning is {self.words}")
        if pupil.adapter.tuning_input() is None:
            if pupil.status.frozen:
                cause = "it is frozen; resume it first"
            elif pupil.status.feed != "ok":
                cause = f"its feed is {pupil.status.feed}"
            else:
                cause = "it has not learned from enough rows yet"
            raise Refusal("not_possible", f"this stream cannot be tuned now: {cause}")
        self._requested[pupil] = None
        self._next_look = 0

    def abandon(self, pupil: Pupil) -> None:
        """Nothing that was trained on a stream's past may reach it after a reset."""
        self._requested.pop(pupil, None)
        self._failures.pop(pupil, None)
        for job, running in self._running.items():
            if running is not None and running.pupil is pupil:
                self._running[job] = None

    def describe(self, pupil: Pupil) -> str:
        if self._trainer is None:
            return self.words
        if self._is_training(pupil):
            return "training"
        if pupil in self._requested:
            return "waiting for the trainer"
        if pupil.status.in_shadow:
            return "a candidate is being judged on new rows"
        if pupil in self._failures:
            return f"the last tuning failed: {self._failures[pupil]}"
        return self.words

    def advance(self, pupils: Iterable[Pupil]) -> list[Pupil]:
        """Collect the jobs that have ended and start new ones. Returns the streams it changed."""
        if self._trainer is None:
            return []
        changed = []
        for job in [job for job in self._running if job.done()]:
            self._next_look = 0
            if (running := self._running.pop(job)) is not None:
                self._collect(running, job)
                changed.append(running.pupil)
        if len(self._running) < self._trainer.slots and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS
            for pupil in self._in_line(pupils):
                self._requested.pop(pupil, None)
                with pupil.contained():
                    if self._submit(self._trainer, pupil):
                        changed.append(pupil)
                if len(self._running) == self._trainer.slots:
                    break
        return changed

    def close(self) -> None:
        if self._trainer is not None:
            self._trainer.close()

    def _in_line(self, pupils: Iterable[Pupil]) -> Iterator[Pupil]:
        long_ago = time.time() - self._every
        due = [
            pupil
            for pupil in pupils
            if pupil not in self._requested
            and is_due(pupil.status, pupil.tuned, period_over=pupil.tuned_at <= long_ago)
        ]
        line = [*self._requested, *sorted(due, key=lambda pupil: pupil.tuned_at)]
        return (pupil for pupil in line if not self._is_training(pupil))

    def _is_training(self, pupil: Pupil) -> bool:
        return any(each is not None and each.pupil is pupil for each in self._running.values())

    def _submit(self, trainer: Trainer, pupil: Pupil) -> bool:
        rows = pupil.adapter.tuning_input()
        if rows is None:
            return False
        job = trainer.submit(Job(rows, self._settings, seed=pupil.status.rows_learned))
        self._running[job] = Running(pupil, rows.scene)
        job.add_done_callback(lambda _: self._wake())
        pupil.tuned, pupil.tuned_at = Mark.of(pupil.status), time.time()
        logs.info("tuning started", stream=pupil.name)
        return True

    def _collect(self, running: Running, job: Future[bytes]) -> None:
        pupil = running.pupil
        try:
            network = OnnxNetwork(job.result())
        except Exception as error:  # whatever a trainer does wrong costs this job only
            self.outcomes["timeout" if isinstance(error, TimeoutError) else "failed"] += 1
            self._failures[pupil] = str(error)
            logs.warning("tuning failed", stream=pupil.name, reason=str(error))
            return
        self._failures.pop(pupil, None)
        logs.info("tuning finished", stream=pupil.name)
        if pupil.error is None:
            with pupil.contained():
                pupil.adapter.offer(network, running.scene)
                pupil.take_note()
