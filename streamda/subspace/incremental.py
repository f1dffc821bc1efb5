"""Principal axes of a stream, updated block by block."""

import numpy as np

from streamda.arrays import Matrix, State, Vector

# Below this share of the largest variance, a float32 product holds only rounding error.
_NEGLIGIBLE = 1e-6


class IncrementalPCA:
    """The leading `rank` principal axes of the rows seen, with optional forgetting.

    A row's weight halves after `half_life` further rows.
    """

    def __init__(self, rank: int, half_life: float | None = None) -> None:
        self.rank, self.half_life = rank, half_life
        self._weight = self._squared_weight = 0.0
        self._mean: Vector = np.zeros(0)
        self._variance: Vector = np.zeros(0)
        self.basis: Matrix = np.zeros((0, 0), np.float32)
        self.variances: Vector = np.zeros(0, np.float32)

    @property
    def mean(self) -> Vector:
        return self._mean.astype(np.float32)

    @property
    def scale(self) -> Vector:
        """Standard deviation of each feature."""
        return np.sqrt(self._variance).astype(np.float32)

    @property
    def effective_rows(self) -> float:
        """How many equally weighted rows would be as much evidence (Kish's sample size)."""
        return self._weight**2 / self._squared_weight if self._weight else 0.0

    def update(self, block: Matrix) -> None:
        block = np.asarray(block, np.float32)
        count, width = block.shape
        if not count:
            return
        if not self._weight:
            self._mean, self._variance = np.zeros(width), np.zeros(width)
            self.basis = np.zeros((width, 0), np.float32)
        decay = 0.5 ** (count / self.half_life) if self.half_life else 1.0
        weight = decay * self._weight + count
        kept = 1 - count / weight

        block_mean = block.mean(0, dtype=np.float64)
        shift = block_mean - self._mean
        rows = (block - (block_mean - kept**0.5 * shift).astype(np.float32)) / weight**0.5
        stack = np.vstack([(self.basis * np.sqrt(kept * self.variances)).T, rows])
        values, vectors = np.linalg.eigh(stack @ stack.T)
        top = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1][: min(self.rank, width)]

        self.variances = values[top]
        self.basis = stack.T @ (vectors[:, top] / np.sqrt(self.variances))
        self._mean = self._mean + (1 - kept) * shift
        self._variance = kept * self._variance + np.einsum("ij,ij->j", rows, rows)
        self._weight = weight
        self._squared_weight = decay**2 * self._squared_weight + count

    def state(self) -> State:
        return {
            "weight": self._weight,
            "squared_weight": self._squared_weight,
            "mean": self._mean,
            "variance": self._variance,
            "basis": self.basis,
            "variances": self.variances,
        }

    def restore(self, state: State) -> None:
        self._weight, self._squared_weight = state["weight"], state["squared_weight"]
        self._mean, self._variance = state["mean"], state["variance"]
        self.basis, self.variances = state["basis"], state["variances"]


def captured_share(basis: Matrix, block: Matrix) -> float:
    """Share of a centred block's variance that lies in the basis; 0 if the block has none."""
    total = float(np.vdot(block, block))
    return float(np.square(block @ basis).sum()) / total if total else 0.0
