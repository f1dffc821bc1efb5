"""A recording played through the same `Adapter` that the daemon runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.source import SourceModel
from streamda.adaptation.status import Decision, Status
from streamda.arrays import Indices, Mask, Vector
from streamda.offline.files.labels import Label
from streamda.offline.files.recording import UNLABELLED, Recording
from streamda.tuning import job
from streamda.tuning.schedule import Mark, is_due

BATCH = 8
MOMENTS = 500  # about as many as a plot can show


@dataclass(frozen=True)
class ReplaySettings:
    """
    feedback: the share of a file's labels that the adapter gets, each after predicting its row.
    tune_every: rows between tunings, or None for no tuning.
    """

    adapter: AdapterSettings = field(default_factory=AdapterSettings)
    feedback: float = 0.0
    tune_every: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.feedback <= 1:
            raise ValueError(f"--feedback is a share from 0 to 1, not {self.feedback}")
        if self.tune_every is not None and not job.torch_installed():
            raise ValueError("--tune needs torch: pip install 'streamda[train]'")


class Moment(NamedTuple):
    """The figures of a stream's status that are followed over time."""

    rows: int
    dims: int
    max_dims: int
    tdas: float | None
    tdas_unaligned: float | None
    drift_score: float


@dataclass(frozen=True)
class Replay:
    """What happened to one stream. Classes are given by their place in `classes`."""

    name: str
    classes: list[Label]
    labels: list[Label]
    truth: Indices  # -1 without a label; one past the source's classes for any other class
    frozen: Indices
    adapted: Indices
    confidence: Vector
    versions: Indices  # of the model that answered each row
    moments: list[Moment]
    decisions: list[Decision]
    status: Status
    tunings: int
    notes: list[str]

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self.truth, UNLABELLED)


def play(
    model: SourceModel,
    recording: Recording,
    settings: ReplaySettings,
    *,
    name: str | None = None,
    advance: Callable[[int], object] = lambda rows: None,
) -> Replay:
    """Predict each batch, then learn from it. `advance` hears how many rows each one had."""
    rows = recording.features
    truth = recording.class_numbers(model.classes.tolist())
    feedback = _feedback(model, recording, settings.feedback)
    adapter = Adapter(model, settings.adapter)
    tuner = _Tuner(adapter, settings.tune_every)

    adapted = np.empty(len(rows), dtype=np.int64)
    versions = np.empty(len(rows), dtype=np.int64)
    confidence = np.empty(len(rows), dtype=np.float32)
    moments: list[Moment] = []
    decisions: dict[int, Decision] = {}
    moment_every = BATCH * (1 + len(rows) // (BATCH * MOMENTS))
    for start in range(0, len(rows), BATCH):
        batch = slice(start, start + BATCH)
        probabilities = adapter.predict_proba(rows[batch])
        adapted[batch], confidence[batch] = probabilities.argmax(1), probabilities.max(1)
        versions[batch] = adapter.predictor.version
        adapter.partial_fit(rows[batch], feedback[batch] if feedback else None)

        status = adapter.status()
        decisions.update((decision.number, decision) for decision in status.decisions)
        if start % moment_every == 0 or start + BATCH >= len(rows):
            moments.append(Moment(*(getattr(status, figure) for figure in Moment._fields)))
        tuner.tune_if_due(status)
        advance(len(probabilities))

    return Replay(
        name=name or recording.name,
        classes=list(adapter.classes),
        labels=recording.labels,
        truth=truth,
        frozen=model.predict_proba(rows).argmax(1),
        adapted=adapted,
        confidence=confidence,
        versions=versions,
        moments=moments,
        decisions=list(decisions.values()),
        status=adapter.status(),
        tunings=tuner.tunings,
        notes=[*recording.notes, *_other_classes(model, truth, settings), *tuner.failures],
    )


def _feedback(model: SourceModel, recording: Recording, share: float) -> list[Label] | None:
    if share == 0:
        return None
    if not recording.labelled:
        raise ValueError(f"{recording.path} has no labels for --feedback; name them with --labels")
    labels = recording.labels_as(model.classes.tolist())
    # At random, since every n-th row may always be the same parking slot or lane.
    chosen = np.random.default_rng(0).random(len(labels)) < share
    return [label if given else None for label, given in zip(labels, chosen, strict=True)]


def _other_classes(model: SourceModel, truth: Indices, settings: ReplaySettings) -> list[str]:
    others = np.count_nonzero(truth == len(model.classes))
    if not others:
        return []
    verdict = "right only when called unknown" if settings.adapter.setting == "open" else "wrong"
    return [f"rows of a class that the model lacks count as {verdict}: {others:,}"]


class _Tuner:
    """The daemon's schedule, with rows for a clock. Training takes no rows' time."""

    def __init__(self, adapter: Adapter, every: int | None) -> None:
        self._adapter, self._every = adapter, every
        self._last, self._last_row = Mark(), 0
        self.tunings = 0
        self.failures: list[str] = []

    def tune_if_due(self, status: Status) -> None:
        if self._every is None:
            return
        if not is_due(status, self._last, period_over=status.rows - self._last_row >= self._every):
            return
        material = self._adapter.tuning_input()
        if material is None:
            return
        # Imported here, so that a replay without tuning does not load onnxruntime.
        from streamda.tuning.runtime import OnnxNetwork

        self._last, self._last_row = Mark.of(status), status.rows
        self.tunings += 1
        try:
            network = job.run(job.Job(material, seed=self.tunings))
        except ValueError as error:
            self.failures.append(f"the tuning at row {status.rows:,} failed: {error}")
        else:
            self._adapter.offer(OnnxNetwork(network), material.scene)
