"""One stream: predicts its rows, learns from them, and says what it is doing."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamda.adaptation.feedback import Scorecard, class_numbers
from streamda.adaptation.lifecycle import Lifecycle
from streamda.adaptation.outputs import stream_classes
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import Status
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix, State
from streamda.model.predictor import LoadNetwork, Network, Predictor
from streamda.model.source import SourceModel

SMALLEST_BLOCK, LARGEST_BLOCK = 8, 128


class Adapter:
    """Keeps a source model accurate on one stream. Keywords are those of `AdapterSettings`.

    It has no threads, files or clock, and cuts rows into blocks by count: the same rows in the
    same order give the same state, however they were batched. Memory is O(width), about 2 MB at
    width 768, and so is the time for a row.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> adapter = Adapter(model)
    >>> adapter.predict([[7, 1]]).tolist()
    ['busy']
    >>> adapter.partial_fit([[7, 1]]).status().held_back
    'waiting for the first 16 distinct rows'
    """

    def __init__(
        self, model: SourceModel, settings: AdapterSettings | None = None, **changes: Any
    ) -> None:
        self.model = model
        self.settings = replace(settings or AdapterSettings(), **changes)
        self.classes = stream_classes(model, self.settings)
        is_open = self.settings.setting == "open"
        self._names = np.array(self.classes, dtype=object) if is_open else model.classes
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._life, self._scorecard = Lifecycle(model, self.settings), Scorecard()
        self._waiting: list[Matrix] = []
        self._waiting_labels: list[Indices] = []
        self._room = SMALLEST_BLOCK

    @property
    def predictor(self) -> Predictor:
        """What answers now. It stays the same object until the model changes."""
        return self._life.base if self.settings.observe_only else self._life.ledger.current

    def predict_proba(self, rows: ArrayLike) -> Matrix:
        """A row of probabilities for each row, in the order of `classes`. Nothing is learned."""
        return self.predictor.probabilities(self.model.checked(rows))

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = self._names[self.predict_proba(rows).argmax(1)]
        return labels

    def partial_fit(self, rows: ArrayLike, labels: ArrayLike | None = None) -> Self:
        """Learn from any number of rows. A label may be None. Bad input changes nothing."""
        table = self.model.checked(rows)
        numbers = class_numbers(labels, self._numbers, len(table))
        while len(table):
            part, table = table[: self._room], table[self._room :]
            known, numbers = numbers[: self._room], numbers[self._room :]
            if labels is not None:
                self._score(part[known >= 0], known[known >= 0])
            self._waiting.append(part.copy())
            self._waiting_labels.append(known.copy())
            self._room -= len(part)
            self._life.facts.rows += len(part)
            if not self._room:
                self._learn_block()
        return self

    def _score(self, rows: Matrix, labels: Indices) -> None:
        models = self._life.ledger.current, self._life.base
        if len(rows):
            self._scorecard.add(labels, *(model.logits(rows).argmax(1) for model in models))

    def _learn_block(self) -> None:
        block, labels = np.concatenate(self._waiting), np.concatenate(self._waiting_labels)
        self._waiting, self._waiting_labels = [], []
        self._life.learn(block, labels)
        # Small blocks adapt a quiet camera after tens of rows; large ones cost less a row.
        size = 1 << (self._life.scene.rows // 32).bit_length()
        self._room = min(max(size, SMALLEST_BLOCK), LARGEST_BLOCK)

    def freeze(self) -> None:
        """Keep the current model and stop learning. The feed and drift are still watched."""
        self._life.freeze()

    def resume(self) -> None:
        self._life.resume()

    def reset(self) -> None:
        """Serve the source model and start afresh. Only the counts and the history stay."""
        self._life.facts.rows_ignored += sum(map(len, self._waiting))
        self._waiting, self._waiting_labels, self._room = [], [], SMALLEST_BLOCK
        self._scorecard = Scorecard()
        self._life.reset()

    def rollback(self) -> None:
        """Serve the version before this one, and freeze, or the next refresh would undo it."""
        self._life.rollback()

    def tuning_input(self) -> TuningInput | None:
        """What a trainer needs, or None while the stream is not fit to be tuned."""
        facts = self._life.facts
        if facts.frozen or facts.feed != "ok":
            return None
        return self._life.scene.tuning_input(facts.scene)

    def offer(self, network: Network, scene: int) -> None:
        """Put a tuned network in the shadow. `scene` is that of the input it was trained on."""
        self._life.offer(network, scene)

    def status(self) -> Status:
        life, scene = self._life, self._life.scene
        accuracy, frozen_accuracy = self._scorecard.accuracies()
        tdas, tdas_unaligned, hdh, angle = scene.divergence or (None, None, None, None)
        reason = life.ledger.reason
        if self.settings.observe_only:
            reason = f"observing only; version {life.ledger.current.version} would serve: {reason}"
        adapted = life.ledger.current is not life.base
        return Status(
            **vars(life.facts),
            serving=self.predictor.kind,
            version=self.predictor.version,
            reason=reason,
            held_back=self._held_back(),
            observe_only=self.settings.observe_only,
            dims=scene.dims,
            max_dims=scene.gate.max_dims,
            bound=scene.gate.bound,
            influence=scene.verdict.influence if adapted else 0.0,
            tdas=tdas,
            tdas_unaligned=tdas_unaligned,
            hdh=hdh,
            angle=angle,
            drift_score=life.drift.score,
            mix_shift=life.drift.mix_shift,
            labelled_rows=self._scorecard.rows,
            accuracy=accuracy,
            frozen_accuracy=frozen_accuracy,
            in_shadow=life.shadow is not None,
            decisions=tuple(life.ledger.decisions),
        )

    def _held_back(self) -> str | None:
        if self._life.facts.frozen:
            return "an operator froze the stream"
        return self._life.feed_trouble or self._life.scene.gate.closed

    def state(self) -> State:
        """A snapshot of plain values and arrays. Later learning does not change it."""
        return self._life.state() | {
            "scorecard": self._scorecard.state(),
            "waiting": list(self._waiting),
            "waiting_labels": list(self._waiting_labels),
            "room": self._room,
        }

    def restore(self, state: State, load_network: LoadNetwork) -> None:
        """Take over a snapshot made with the same source model and setting."""
        self._life.restore(state, load_network)
        self._scorecard.restore(state["scorecard"])
        self._waiting, self._waiting_labels = list(state["waiting"]), list(state["waiting_labels"])
        self._room = state["room"]
