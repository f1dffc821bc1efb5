"""One stream: predicts its rows, learns from them, and says what it is doing."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamda.adaptation.drift import DriftDetector
from streamda.adaptation.feedback import Scorecard, class_numbers
from streamda.adaptation.ledger import Ledger
from streamda.adaptation.predictor import LoadNetwork, Network, Predictor, softmax
from streamda.adaptation.reference import reference
from streamda.adaptation.rows import as_rows
from streamda.adaptation.scene import Scene
from streamda.adaptation.screen import Screen
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.source import SourceModel
from streamda.adaptation.status import Status
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix, State, Vector


def source_predictor(model: SourceModel, settings: AdapterSettings) -> Predictor:
    """What answers a stream before anything is learned."""
    closed = model.predictor
    if settings.setting != "open":
        return closed
    threshold = np.float32(0.5 * np.median(reference(model).tops))
    return replace(
        closed, weights=np.pad(closed.weights, ((0, 0), (0, 1))), bias=np.r_[closed.bias, threshold]
    )


def stream_classes(model: SourceModel, settings: AdapterSettings) -> list[Any]:
    return [*model.classes.tolist(), *["unknown"] * (settings.setting == "open")]


class Adapter:
    def __init__(
        self, model: SourceModel, settings: AdapterSettings | None = None, **overrides: Any
    ) -> None:
        self.model = model
        self.settings = replace(settings or AdapterSettings(), **overrides)
        self.classes = stream_classes(model, self.settings)
        self._names = (
            np.array(self.classes, dtype=object)
            if self.settings.setting == "open"
            else model.classes
        )
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._base = source_predictor(model, self.settings)
        self._ledger = Ledger(self._base)
        self._screen, self._scorecard = Screen(model.width), Scorecard()
        self._drift = DriftDetector(model)
        self._scene = Scene(model, self.settings, 0)
        self._waiting: list[Matrix] = []
        self._waiting_labels: list[Indices] = []
        self._room = 8
        self._frozen = False
        self._agreement: float | None = None
        self._shadow: Network | None = None
        self._tuned: Network | None = None
        self._n = dict.fromkeys(
            (
                "rows",
                "rows_learned",
                "rows_ignored",
                "refreshes",
                "fallbacks",
                "drift_events",
                "promotions",
                "refusals",
            ),
            0,
        )

    @property
    def predictor(self) -> Predictor:
        return self._base if self.settings.observe_only else self._ledger.current

    @property
    def prior(self) -> Vector | None:
        return None

    def predict_proba(self, rows: ArrayLike) -> Matrix:
        return self.predictor.probabilities(as_rows(rows, self.model.width), self.prior)

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        return self._names[self.predict_proba(rows).argmax(1)]

    def partial_fit(self, rows: ArrayLike, labels: ArrayLike | None = None) -> "Adapter":
        table = as_rows(rows, self.model.width)
        numbers = class_numbers(labels, self._numbers, len(table))
        while len(table):
            part, table = table[: self._room], table[self._room :]
            known, numbers = numbers[: self._room], numbers[self._room :]
            if labels is not None and known.max() >= 0:
                marked = part[known >= 0]
                self._scorecard.add(
                    known[known >= 0],
                    self.predictor.logits(marked).argmax(1),
                    self._base.logits(marked).argmax(1),
                )
            self._waiting.append(part.copy())
            self._waiting_labels.append(known)
            self._room -= len(part)
            self._n["rows"] += len(part)
            if not self._room:
                block, known = np.concatenate(self._waiting), np.concatenate(self._waiting_labels)
                self._waiting, self._waiting_labels = [], []
                self._learn(block, known)
                self._room = min(max(1 << (self._scene.rows // 16).bit_length(), 8), 64)
        return self

    def _learn(self, raw: Matrix, labels: Indices) -> None:
        with np.errstate(over="ignore"):
            rows = self.model.standardise(raw)
        usable = self._screen.admit(rows)
        labels = np.where(labels < len(self.model.classes), labels, -1)
        raw, rows, labels = raw[usable], rows[usable], labels[usable]
        self._n["rows_ignored"] += len(usable) - (0 if self._frozen else len(rows))
        if not len(rows) or self._frozen:
            return
        row = self._n["rows"]
        frozen = rows @ self.model.weights + self.model.bias
        self._agreement = float(
            np.mean(self._ledger.current.logits(raw).argmax(1) == frozen.argmax(1))
        )
        change = self._drift.update(rows, softmax(frozen))
        if change:
            self._n["drift_events"] += change.new
            self._new_scene()
            self._ledger.change(None, row, "scene", change.reason)
        if self._shadow and self._scene.influence:
            self._tuned, self._shadow = self._shadow, None
            self._n["promotions"] += 1
            self._ledger.change(self._adapted(), row, "promote", "a tuned model passed")
        if self._scene.refresh_due and (verdict := self._scene.refresh(rows, labels)):
            self._n["refreshes"] += 1
            self._ledger.change(
                self._adapted() if verdict.influence else None, row, "refresh", verdict.reason
            )
        self._scene.learn(rows, labels)
        self._n["rows_learned"] += len(rows)

    def _adapted(self) -> Predictor:
        aligned = self._scene.aligned(self._base)
        return (
            replace(aligned, kind="tuned", network=self._tuned, share=1.0)
            if self._tuned
            else aligned
        )

    def _new_scene(self) -> None:
        self._scene = Scene(self.model, self.settings, self._scene.number + 1)
        self._tuned = self._shadow = None

    def freeze(self) -> None:
        self._frozen = True
        self._ledger.note(self._n["rows"], "control", "an operator froze the stream")

    def resume(self) -> None:
        self._frozen = False
        self._ledger.note(self._n["rows"], "control", "an operator resumed learning")

    def reset(self) -> None:
        self._new_scene()
        self._frozen = False
        self._ledger.change(None, self._n["rows"], "control", "an operator reset the stream")

    def rollback(self) -> None:
        self._ledger.roll_back(self._n["rows"])
        self._frozen = True

    def tuning_input(self) -> TuningInput | None:
        return None if self._frozen or self._screen.stuck else self._scene.tuning_input(self._base)

    def offer(self, network: Network, scene: int) -> None:
        if scene == self._scene.number:
            self._shadow = network

    def status(self) -> Status:
        scene = self._scene
        accuracy, frozen_accuracy = self._scorecard.accuracies()
        tdas, tdas_unaligned, hdh, angle = scene.divergence or (None,) * 4
        return Status(
            serving=self.predictor.kind,
            version=self.predictor.version,
            reason=self._ledger.reason,
            held_back=scene.foreign or scene.gate.closed,
            feed="stuck" if self._screen.stuck else "foreign" if scene.foreign else "ok",
            frozen=self._frozen,
            observe_only=self.settings.observe_only,
            dims=scene.gate.max_dims,
            max_dims=scene.gate.max_dims,
            bound=scene.gate.bound,
            influence=scene.influence,
            tdas=tdas,
            tdas_unaligned=tdas_unaligned,
            hdh=hdh,
            angle=angle,
            drift_score=self._drift.score,
            mix_shift=self._drift.mix_shift,
            scene=scene.number,
            agreement=self._agreement,
            labelled_rows=self._scorecard.rows,
            accuracy=accuracy,
            frozen_accuracy=frozen_accuracy,
            in_shadow=self._shadow is not None,
            decisions=tuple(self._ledger.decisions),
            **self._n,
        )

    def state(self) -> State:
        return {
            "ledger": self._ledger.state(),
            "screen": self._screen.state(),
            "scorecard": self._scorecard.state(),
            "drift": self._drift.state(),
            "scene": self._scene.state(),
            "waiting": list(self._waiting),
            "waiting_labels": list(self._waiting_labels),
            "room": self._room,
            "frozen": self._frozen,
            "agreement": self._agreement,
            "counts": dict(self._n),
            "tuned": self._tuned and self._tuned.onnx,
            "shadow": self._shadow and self._shadow.onnx,
        }

    def restore(self, state: State, load_network: LoadNetwork) -> None:
        self._ledger.restore(state["ledger"], load_network)
        for name in ("screen", "scorecard", "drift", "scene"):
            getattr(self, f"_{name}").restore(state[name])
        self._waiting, self._waiting_labels = list(state["waiting"]), list(state["waiting_labels"])
        self._room, self._frozen, self._agreement = (
            state["room"],
            state["frozen"],
            state["agreement"],
        )
        self._n = dict(state["counts"])
        self._tuned = state["tuned"] and load_network(state["tuned"])
        self._shadow = state["shadow"] and load_network(state["shadow"])
