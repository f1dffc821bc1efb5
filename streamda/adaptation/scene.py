"""Everything that is learned about one view of one camera, and dropped when the view changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamda.adaptation.alignment import Alignment, align
from streamda.adaptation.class_mix import class_mix, mix_bias
from streamda.adaptation.feedback import WINDOW, correction, lead, outcomes_of
from streamda.adaptation.gate import FEWEST_ROWS, Gate, Stability, check_gate
from streamda.adaptation.guard import Guard, Verdict
from streamda.adaptation.memory import RECENT_ROWS, Memory
from streamda.adaptation.neighbours import Neighbours
from streamda.adaptation.outputs import matching_bar, source_predictor, with_unknown
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Mask, Matrix, State
from streamda.model.predictor import Predictor
from streamda.model.scores import span, unit
from streamda.model.source import SourceModel
from streamda.monitoring.divergence import Divergence, measure
from streamda.subspace.incremental import IncrementalPCA

RANK = 64
COMPARED_ROWS = 128  # behind the figures that compare a stream with the source
TUNING_ROWS, ROWS_AFTER_CHANGE = 64, 256  # the fewest that a network is trained on
CLEARLY = 1.25  # by this factor a row must clear the bar of "unknown" to be learned from
SETTLED = 0.98  # agreement between two fits in a row
REST = 2048  # rows that a settled scene goes without a fit, once it is as old


class Window(NamedTuple):
    """The memory and the block after it, on which candidates are judged."""

    rows: Matrix
    labels: Indices
    guard: Guard


class Scene:
    """A basis and a memory that grow with every block, and the aligned model fitted to them."""

    def __init__(self, source: SourceModel, settings: AdapterSettings) -> None:
        self._source, self._settings = source, settings
        self._base = source_predictor(source, settings)
        self._pca = IncrementalPCA(RANK, settings.half_life)
        self._alignment: Alignment | None = None  # the last one fitted, served or not
        self._outcomes: Indices = np.zeros(0, np.int64)  # of alignments on new labelled rows
        self._stability = Stability(RANK)
        self._next_refresh = FEWEST_ROWS
        self._changed_at: int | None = None  # in `rows`
        self.memory = Memory(source.width)
        self.rows = 0
        self.dims = 0  # of the last alignment
        self.gate = Gate()
        self.verdict = Verdict(0.0, "no alignment has been judged yet")
        self.model: Predictor | None = None
        self.divergence: Divergence | None = None

    @property
    def refresh_due(self) -> bool:
        return self.rows >= self._next_refresh

    def refresh_within(self, rows: int) -> None:
        self._next_refresh = max(min(self._next_refresh, self.rows + rows), FEWEST_ROWS)

    def changed(self, rows_ago: int) -> None:
        """The view has changed, so no network may be trained on the rows before that."""
        self._changed_at = self.rows - rows_ago

    def probe(self, unseen: Matrix) -> None:
        """Test the basis on the next block, if the gate is closed or about to be checked."""
        if (self.gate.closed or self.refresh_due) and self._pca.effective_rows + 1 >= FEWEST_ROWS:
            self._stability.add(self._pca.basis, unseen - self._pca.mean)

    def learn(self, rows: Matrix, labels: Indices) -> None:
        if labels.max() >= 0:
            self.refresh_within(len(rows) + 64)
            if self._alignment is not None:
                rivals = (model.logits(rows).argmax(1) for model in (self._alignment, self._source))
                self._outcomes = np.r_[self._outcomes, outcomes_of(labels, *rivals)][-WINDOW:]
        self.memory.add(rows, labels)
        self._pca.update(rows[self._known(rows, labels)])
        self.rows += len(rows)

    def refresh(self, unseen: Matrix, unseen_labels: Indices) -> Window | None:
        """Fit a candidate to the rows learned so far, and try it in the shadow on the next block.

        While the gate is closed nothing is aligned, but the last alignment is judged again, and
        labels are still learned from.
        """
        # A quarter more evidence is worth a new fit.
        self._next_refresh = self.rows + min(max(self.rows // 4, FEWEST_ROWS), RECENT_ROWS)
        seen, labels = self.memory.rows()
        known = self._known(seen, labels)
        if min(known.sum(), self._pca.effective_rows + 1) < FEWEST_ROWS:
            self.gate = Gate(closed=f"waiting for {FEWEST_ROWS} rows of the source's classes")
        else:
            self.gate = check_gate(
                self._source, self._pca, seen[known], self._stability, self._settings
            )
        if not self.gate.closed:
            self.dims = self.gate.max_dims
        elif self.model is None and labels.max(initial=-1) < 0:
            return None

        window = self._window(seen, labels, unseen, unseen_labels)
        if not self.gate.closed:
            self._align(window, np.flatnonzero(known))
        if self._alignment:
            logits = self._alignment.logits(window.rows)
            self.verdict = window.guard.judge(logits, len(unseen), lead(self._outcomes))
        self.model = self._blend(window.rows, window.labels)
        return window

    def _align(self, window: Window, fitted: Indices) -> None:
        rows, smoother = window.rows, window.guard.neighbours.smoother(fitted)
        found = align(self._source, rows[fitted], window.labels[fitted], self._axes, smoother)
        before, self._alignment = self._alignment, found
        if before and self.rows >= REST:
            agreed = before.logits(rows).argmax(1) == found.logits(rows).argmax(1)
            if agreed.mean() > SETTLED:
                self._next_refresh = self.rows + REST
        latest = rows[-COMPARED_ROWS:]
        self.divergence = measure(
            self._source, latest, found.correct(latest), self._axes, found.mix
        )

    @property
    def _axes(self) -> Matrix:
        return self._pca.basis[:, : self.dims] if self.dims else self._source.axes[:, :0]

    def window(self, unseen: Matrix, unseen_labels: Indices) -> Window:
        """For judging another candidate. The alignment and its schedule stay as they are."""
        return self._window(*self.memory.rows(), unseen, unseen_labels)

    def _window(self, seen: Matrix, labels: Indices, unseen: Matrix, more: Indices) -> Window:
        rows = np.concatenate([seen, unseen])
        neighbours = Neighbours(rows @ self._axes if self.dims else rows)
        return Window(rows, np.r_[labels, more], Guard(self._source, rows, neighbours))

    def _blend(self, rows: Matrix, labels: Indices) -> Predictor | None:
        """The alignment at the influence that it has earned, then corrected by labels."""
        source, found, influence = self._source, self._alignment, self.verdict.influence
        labelled = labels >= 0
        if not influence and not labelled.any():
            return None
        weights, bias, corrected = source.weights, source.bias, rows
        if found and influence:
            weights = weights + influence * (found.weights - weights)
            bias = bias + influence * (found.bias - bias)
            bias += influence * mix_bias(class_mix(rows @ weights + bias))
        if self._settings.setting == "open":
            if found:
                corrected = rows + influence * (found.correct(rows) - rows)
            bar = matching_bar(source, source.logits(corrected), rows @ weights + bias)
            weights, bias = with_unknown(weights, bias, bar)
        if labelled.any():
            basis, taught = span(np.c_[self._axes, unit(source.class_means).T]), rows[labelled]
            change, shift = correction(taught @ basis, taught @ weights + bias, labels[labelled])
            weights, bias = weights + basis @ change, bias + shift
        return Predictor(0, "aligned", source.centre, weights / source.scale[:, None], bias)

    def _known(self, rows: Matrix, labels: Indices) -> Mask:
        """Which rows are of the source's classes. The others would bend the basis and the fit."""
        if self._settings.setting != "open":
            return np.ones(len(rows), np.bool_)
        logits = (self.model or self._base).logits(self._source.restore_units(rows))
        logits[:, -1] *= CLEARLY
        known: Mask = np.where(labels < 0, logits.argmax(1), labels) < len(self._source.classes)
        return known

    def tuning_input(self, number: int) -> TuningInput | None:
        source, found = self._source, self._alignment
        if found is None or len(self.memory) < TUNING_ROWS:
            return None
        if self._changed_at is not None and self.rows - self._changed_at < ROWS_AFTER_CHANGE:
            return None
        since = 0 if self._changed_at is None else self._changed_at - self.rows
        rows, labels = self.memory.rows()
        return TuningInput(
            scene=number,
            setting=self._settings.setting,
            aligned=self.model or self._base,
            centre=source.centre,
            scale=source.scale,
            source_rows=source.sample,
            source_labels=source.sample_labels,
            target_rows=rows[since:],
            target_labels=labels[since:],
            offset=found.offset,
            gain=found.gain,
            mix=found.mix,
        )

    def state(self) -> State:
        return {
            "pca": self._pca.state(),
            "alignment": self._alignment and self._alignment._asdict(),
            "outcomes": self._outcomes,
            "stability": self._stability.state(),
            "next_refresh": self._next_refresh,
            "changed_at": self._changed_at,
            "memory": self.memory.state(),
            "rows": self.rows,
            "dims": self.dims,
            "gate": self.gate._asdict(),
            "verdict": self.verdict._asdict(),
            "model": self.model and {"weights": self.model.weights, "bias": self.model.bias},
            "divergence": self.divergence and self.divergence._asdict(),
        }

    def restore(self, state: State) -> None:
        self._pca.restore(state["pca"])
        self._alignment = state["alignment"] and Alignment(**state["alignment"])
        self._outcomes, self._next_refresh = state["outcomes"], state["next_refresh"]
        self._stability.restore(state["stability"])
        self._changed_at = state["changed_at"]
        self.memory.restore(state["memory"])
        self.rows, self.dims, self.gate = state["rows"], state["dims"], Gate(**state["gate"])
        self.verdict = Verdict(**state["verdict"])
        self.model = state["model"] and replace(self._base, kind="aligned", **state["model"])
        self.divergence = state["divergence"] and Divergence(**state["divergence"])
