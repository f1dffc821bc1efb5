"""A scene's basis as it grows, and the latest alignment to it."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict

from streamda.adaptation.alignment.gate import EigengapGate, GateParameters
from streamda.adaptation.memory.blocks import Batch
from streamda.adaptation.memory.packing import WIDE, pack, unpack
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.state import AlignerState, AlignmentState, PCAState
from streamda.arrays import Indices, Matrix
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment, FitParameters, fit_alignment
from streamda.monitoring.divergence import Divergence, measure
from streamda.subspace.incremental import IncrementalPCA


@dataclass(frozen=True)
class AlignerParameters:
    rank: int = 64  # of the streamed basis
    compared_rows: int = 128  # behind the figures that compare a stream with the source
    gate: GateParameters = GateParameters()
    fit: FitParameters = FitParameters()


class Aligner:
    """`alignment` is the last one fitted, in `dims` dimensions, whether it serves or not.

    It and the basis are held packed, as they are stored, and unpacked for each use.
    """

    def __init__(
        self,
        source: SourceModel,
        settings: AdapterSettings,
        parameters: AlignerParameters,
        state: AlignerState,
    ) -> None:
        self._source, self._parameters = source, parameters
        self._half_life, self._basis = settings.half_life, state.pca
        self._unpacked: IncrementalPCA | None = None  # with its axes solved, until the next update
        self._gate = EigengapGate(source, settings, parameters.gate, parameters.rank, state.gate)
        self.dims = state.dims
        self._alignment = state.alignment
        self._divergence = Divergence(**state.divergence) if state.divergence else None

    @property
    def _pca(self) -> IncrementalPCA:
        if self._unpacked is None:
            self._unpacked = IncrementalPCA(self._parameters.rank, self._half_life)
            if self._basis:
                self._unpacked.restore(asdict(self._basis) | {"factor": unpack(self._basis.factor)})
        return self._unpacked

    @property
    def alignment(self) -> Alignment | None:
        if found := self._alignment:
            weights = unpack(found.weights) if found.weights else self._source.weights
            return Alignment(weights, found.bias, found.offset, found.mix)
        return None

    @property
    def axes(self) -> Matrix:
        return self._pca.basis[:, : self.dims] if self.dims else self._source.axes[:, :0]

    @property
    def held_back(self) -> str | None:
        """Why the gate is closed."""
        return self._gate.closed

    def test(self, unseen: Matrix) -> None:
        self._gate.test(self._pca, unseen)

    def update(self, rows: Matrix) -> None:
        self._pca.update(rows)
        state, self._unpacked = self._pca.state(), None
        # A byte a value costs wide rows under 1% of the variance that the basis captures.
        state["factor"] = pack(state["factor"], np.int8 if self._source.width > WIDE else np.int16)
        self._basis = PCAState(**state)

    def check_gate(self, seen: Matrix) -> bool:
        """Whether an alignment may be fitted now. If so, `axes` are those to fit it in."""
        self._gate.check(self._pca, seen)
        if not self._gate.closed:
            self.dims = self._gate.max_dims
        return not self._gate.closed

    def correct(self, rows: Matrix) -> Matrix:
        return rows - self._alignment.offset if self._alignment else rows

    def fit(self, window: Batch, fitted: Indices) -> float:
        """Fit to some of a window's rows. Returns the share of all on which the last fit agrees."""
        source, before, known = self._source, self.alignment, window[fitted]
        reference, axes = source.reference, self.axes
        found = fit_alignment(reference, known.rows, known.labels, axes, self._parameters.fit)
        latest = window.rows[-self._parameters.compared_rows :]
        corrected = latest - found.whole_offset(known.rows, reference)
        self._divergence = measure(source, latest, corrected, axes, found.mix)
        weights = None if found.weights is source.weights else pack(found.weights)
        self._alignment = AlignmentState(weights, found.bias, found.offset, found.mix)
        if before is None:
            return 0.0
        new = found.logits(window.rows)
        shared = before.weights is found.weights
        old = new + (before.bias - found.bias) if shared else before.logits(window.rows)
        return float(np.mean(old.argmax(1) == new.argmax(1)))

    def figures(self) -> dict[str, float | None]:
        """Its fields of a `Status`."""
        gate = {"dims": self.dims, "max_dims": self._gate.max_dims, "bound": self._gate.bound}
        unknown = dict.fromkeys(Divergence._fields)
        return gate | (self._divergence._asdict() if self._divergence else unknown)

    def state(self) -> AlignerState:
        return AlignerState(
            pca=self._basis,
            gate=self._gate.state(),
            dims=self.dims,
            alignment=self._alignment,
            divergence=self._divergence._asdict() if self._divergence else None,
        )
