"""Everything that is learned about one view of one camera, and dropped when the view changes."""

from dataclasses import replace

import numpy as np

from streamda.adaptation.alignment import Alignment, align
from streamda.adaptation.divergence import Divergence, measure
from streamda.adaptation.foreign import why_foreign
from streamda.adaptation.gate import FEWEST_ROWS, Gate, check_gate
from streamda.adaptation.guard import Guard, Verdict
from streamda.adaptation.memory import Memory
from streamda.adaptation.predictor import Predictor
from streamda.adaptation.scores import span, unit
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.source import SourceModel
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix, State
from streamda.subspace.incremental import IncrementalPCA

RANK = 64
WINDOW = 128  # rows behind the figures that compare a stream with the source


class Scene:
    def __init__(self, source: SourceModel, settings: AdapterSettings, number: int) -> None:
        self._source, self._settings, self.number = source, settings, number
        self._pca = IncrementalPCA(RANK, settings.half_life)
        self._guard = Guard()
        self._next_refresh = FEWEST_ROWS
        self._alignment: Alignment | None = None
        self.memory = Memory(source.width)
        self.rows = 0
        self.gate = Gate()
        self.foreign: str | None = None
        self.divergence: Divergence | None = None
        self.influence = 0.0

    @property
    def refresh_due(self) -> bool:
        return self.rows >= self._next_refresh

    def learn(self, rows: Matrix, labels: Indices) -> None:
        self.memory.add(rows, labels)
        self._pca.update(rows)
        self.rows += len(rows)

    def refresh(self, unseen: Matrix, unseen_labels: Indices) -> Verdict | None:
        """Fit a candidate to the rows learned so far, and try it in the shadow on the next ones."""
        source = self._source
        self._next_refresh = self.rows + min(max(self.rows // 4, 16), 256)
        seen, labels = self.memory.rows()
        rows = np.concatenate([seen, unseen])
        self.foreign = why_foreign(source, rows[-WINDOW:])
        self.gate = check_gate(source, self._pca, seen, unseen, self._settings)
        if self.foreign or self.gate.closed:
            return None
        axes = self._pca.basis[:, : self.gate.max_dims]
        self._alignment = found = align(source, seen, labels, axes)
        window = rows[-WINDOW:]
        self.divergence = measure(
            source, window, window * found.gain - found.offset, axes, found.mix
        )
        verdict = self._guard.judge(
            rows,
            np.r_[labels, unseen_labels],
            rows @ source.weights + source.bias,
            found.logits(rows),
            len(unseen),
        )
        self.influence = verdict.influence
        return verdict

    def aligned(self, base: Predictor) -> Predictor:
        """The alignment at the influence that it has earned, as one map of raw rows."""
        if self._alignment is None:
            return base
        weights, bias = base.weights.copy(), base.bias.copy()
        k = len(self._source.classes)
        weights[:, :k] += self.influence * (
            self._alignment.weights / self._source.scale[:, None] - weights[:, :k]
        )
        bias[:k] += self.influence * (self._alignment.bias - bias[:k])
        return replace(base, kind="aligned", weights=weights, bias=bias)

    def tuning_input(self, base: Predictor) -> TuningInput | None:
        source, found = self._source, self._alignment
        if found is None or self.foreign or len(self.memory) < 64:
            return None
        rows, labels = self.memory.rows()
        axes = self._pca.basis[:, : self.gate.max_dims]
        return TuningInput(
            scene=self.number,
            setting=self._settings.setting,
            aligned=self.aligned(base),
            centre=source.centre,
            scale=source.scale,
            source_rows=source.sample,
            source_labels=source.sample_labels,
            target_rows=rows,
            target_labels=labels,
            offset=found.offset,
            gain=found.gain,
            basis=span(np.c_[axes, unit(source.class_means).T]),
            mix=found.mix,
        )

    def state(self) -> State:
        return {
            "pca": self._pca.state(),
            "guard": self._guard.state(),
            "memory": self.memory.state(),
            "next_refresh": self._next_refresh,
            "alignment": self._alignment and self._alignment._asdict(),
            "divergence": self.divergence and self.divergence._asdict(),
            "gate": self.gate._asdict(),
            "number": self.number,
            "rows": self.rows,
            "foreign": self.foreign,
            "influence": self.influence,
        }

    def restore(self, state: State) -> None:
        self._pca.restore(state["pca"])
        self._guard.restore(state["guard"])
        self.memory.restore(state["memory"])
        self._next_refresh = state["next_refresh"]
        self._alignment = state["alignment"] and Alignment(**state["alignment"])
        self.divergence = state["divergence"] and Divergence(**state["divergence"])
        self.gate = Gate(**state["gate"])
        self.number, self.rows = state["number"], state["rows"]
        self.foreign, self.influence = state["foreign"], state["influence"]
