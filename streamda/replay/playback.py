"""Plays one stream's rows through the same `Adapter` that the daemon runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import Examples
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import Decision, Status
from streamda.arrays import Indices, Vector
from streamda.dann.job import Job, TuningSettings
from streamda.dann.schedule import Mark, is_due
from streamda.dann.trainer import open_network, run
from streamda.extras import TRAIN, install_command, torch_installed
from streamda.model.source import SourceModel

BATCH = 8
STATUS_EVERY = 32  # rows; with many classes, a status costs as much as learning from a batch
MOMENTS = 500  # about as many as a plot can show
FOLLOWED = ("rows", "dims", "max_dims", "tdas", "tdas_unaligned", "drift_score", "health")


@dataclass(frozen=True)
class PlaybackSettings:
    """How a replay adapts. `tune_every` is the number of rows between tunings, or None for none."""

    adapter: AdapterSettings = field(default_factory=AdapterSettings)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    tune_every: int | None = None

    def __post_init__(self) -> None:
        if self.tune_every is not None and not torch_installed():
            raise ValueError(f"tuning needs torch: {install_command(*TRAIN)}")


@dataclass(eq=False)
class Playback:
    """The answers that a stream got, row by row. An answer is a place in `classes`."""

    classes: list[Any]
    frozen: Indices  # the source model's answers, under their name in the JSON and the CSV
    adapted: Indices
    confidence: Vector
    versions: Indices  # of the model that answered
    moments: list[dict[str, Any]]  # the status's `FOLLOWED` figures, over time
    decisions: list[Decision]
    status: Status  # after the last row
    tunings: int
    failed_tunings: list[str]
    examples: Examples | None  # what the stream could teach a refit, at its last row


def play(
    model: SourceModel,
    rows: ArrayLike,
    settings: PlaybackSettings | None = None,
    *,
    feedback: Sequence[Any] | None = None,
    advance: Callable[[int], object] = lambda rows: None,
    halfway: Callable[[Adapter], object] = lambda adapter: None,
    examples: int = 0,
) -> Playback:
    """Predict each batch of rows, then learn from it.

    `feedback` has a label or None for each row. `halfway` gets the adapter before the second half
    of the rows. Labels reach it in no other way. `advance` is called with each batch's size.
    """
    settings = settings or PlaybackSettings()
    table = model.checked(rows)
    adapter = Adapter(model, settings.adapter)
    tuned, tuned_at, tunings, failures = Mark(), 0, 0, []

    adapted, versions = np.empty((2, len(table)), dtype=np.int64)
    confidence = np.empty(len(table), dtype=np.float32)
    moments = []
    decisions: dict[int, Decision] = {}  # a status holds only the latest
    moment_every = STATUS_EVERY * (1 + len(table) // (STATUS_EVERY * MOMENTS))
    for start in range(0, len(table), BATCH):
        if start == second_half(len(table)).start:
            halfway(adapter)
        batch = slice(start, start + BATCH)
        probabilities = adapter.predict_proba(table[batch])
        adapted[batch], confidence[batch] = probabilities.argmax(1), probabilities.max(1)
        versions[batch] = adapter.predictor.version
        adapter.partial_fit(table[batch], None if feedback is None else feedback[batch])
        advance(len(probabilities))
        if batch.stop % STATUS_EVERY and batch.stop < len(table) and not settings.tune_every:
            continue

        status = adapter.status()
        decisions.update((decision.number, decision) for decision in status.decisions)
        if batch.stop % moment_every == 0 or batch.stop >= len(table):
            moments.append({figure: getattr(status, figure) for figure in FOLLOWED})
        # The daemon's schedule, with rows for a clock. No rows pass while a network trains.
        every = settings.tune_every if status.rows < len(table) else None
        due = every and is_due(status, tuned, (status.rows - tuned_at) / every)
        if due and (material := adapter.tuning_input()) is not None:
            tuned, tuned_at, tunings = tuned.next(status), status.rows, tunings + 1
            try:
                network = run(Job(material, settings.tuning, seed=status.rows_learned))
            except ValueError as error:
                failures.append(f"the tuning at row {status.rows:,} failed: {error}")
            else:
                adapter.offer(open_network(network), material.scene)

    return Playback(
        classes=list(adapter.classes),
        frozen=model.predict_proba(table).argmax(1),
        adapted=adapted,
        confidence=confidence,
        versions=versions,
        moments=moments,
        decisions=list(decisions.values()),
        status=adapter.status(),
        tunings=tunings,
        failed_tunings=failures,
        examples=adapter.examples(model, examples) if examples else None,
    )


def second_half(rows: int) -> slice:
    return slice(rows // 2 // BATCH * BATCH, rows)
