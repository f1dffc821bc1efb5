"""Principal axes of a stream, updated block by block."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from streamda.arrays import Matrix, State, Vector

# The Gram matrix of a step grows with the square of its rows, so a longer block takes several.
_STEP_ROWS = 128
# The number of learned rows after which one step moves the axes only a little.
_MATURE_ROWS = 16 * _STEP_ROWS
# Below this share of the largest variance, float32 products hold mostly rounding error.
_NEGLIGIBLE = 1e-6
# Cholesky loses its square in precision, which leaves about that of float32.
_WORST_CONDITION = 1e5


class IncrementalPCA:
    """The leading `rank` principal axes of the rows seen, with optional forgetting.

    A row's weight halves after `half_life` further rows; with None, all rows weigh the same.

    The covariance is held as F'F, where the float32 factor F has at most 2 × rank rows. An update
    stacks the block under F and compresses the stack, in O(rank × width) time a row. F's rows need
    not be orthogonal, so no error in orthogonality can build up, and the one eigendecomposition is
    put off until `basis` or `variances` is read. That read costs about as much as a step of 128
    rows, and is cached until the next update.

    >>> pca = IncrementalPCA(rank=1)
    >>> pca.update(np.array([[0.0, 0.0], [3.0, 4.0]]))
    >>> pca.update(np.array([[-3.0, -4.0]]))
    >>> [round(abs(value), 3) for value in pca.basis[:, 0].tolist()]
    [0.6, 0.8]
    """

    def __init__(self, rank: int, half_life: float | None = None) -> None:
        if rank < 1:
            raise ValueError(f"rank must be at least 1, not {rank}")
        if half_life is not None and not half_life > 0:
            raise ValueError(f"half_life must be a positive number of rows, not {half_life}")
        self.rank, self.half_life = rank, half_life
        self._weight = self._squared_weight = 0.0
        self._mean: Vector = np.zeros(0)
        self._feature_variances: Vector = np.zeros(0)
        self._factor: Matrix = np.zeros((0, 0), np.float32)
        self._solved: tuple[Matrix, Vector] | None = None

    @property
    def basis(self) -> Matrix:
        """Orthonormal axes as columns; fewer than `rank` if the rows span fewer."""
        return self._solve()[0]

    @property
    def variances(self) -> Vector:
        """The variance along each axis, descending. Compression makes the last ones a bit low."""
        return self._solve()[1]

    @property
    def mean(self) -> Vector:
        return self._mean.astype(np.float32)

    @property
    def scale(self) -> Vector:
        """Standard deviation of each feature. The axes are those of the unscaled rows."""
        return np.sqrt(self._feature_variances).astype(np.float32)

    @property
    def effective_rows(self) -> float:
        """How many equally weighted rows would be as much evidence (Kish's sample size)."""
        return self._weight**2 / self._squared_weight if self._weight else 0.0

    def update(self, block: Matrix) -> None:
        """Learn from any number of rows. A block that is refused changes nothing."""
        block = np.asarray(block, np.float32)
        if block.ndim != 2:
            raise ValueError(f"a block must be rows by features, but its shape is {block.shape}")
        if self._weight and block.shape[1] != len(self._mean):
            raise ValueError(
                f"rows have {block.shape[1]} values; earlier ones had {len(self._mean)}"
            )
        # The margin leaves room for centring, which can double a value.
        if not np.vdot(block, block) < np.finfo(np.float32).max / 16:
            raise ValueError("rows hold NaN, infinity or values too large to square in float32")
        for start in range(0, len(block), _STEP_ROWS):
            self._step(block[start : start + _STEP_ROWS])

    def state(self) -> State:
        # An update replaces these arrays and never writes into them, so they need no copy.
        return {
            "weight": self._weight,
            "squared_weight": self._squared_weight,
            "mean": self._mean,
            "feature_variances": self._feature_variances,
            "factor": self._factor,
        }

    def restore(self, state: State) -> None:
        self._weight, self._squared_weight = state["weight"], state["squared_weight"]
        self._mean, self._feature_variances = state["mean"], state["feature_variances"]
        self._factor, self._solved = state["factor"], None

    def _step(self, block: Matrix) -> None:
        count, width = block.shape
        if not self._weight:
            self._mean, self._feature_variances = np.zeros(width), np.zeros(width)
            self._factor = np.zeros((0, width), np.float32)
        decay = 0.5 ** (count / self.half_life) if self.half_life else 1.0
        self._weight = decay * self._weight + count
        self._squared_weight = decay**2 * self._squared_weight + count
        old_share = 1 - count / self._weight

        # Centred on this point, the rows hold both their own scatter and the move of the mean.
        block_mean = block.mean(0, dtype=np.float64)
        move = block_mean - self._mean
        centre = block_mean - old_share**0.5 * move

        stack = np.empty((len(self._factor) + count, width), np.float32)
        old, new = stack[:-count], stack[-count:]
        np.multiply(self._factor, old_share**0.5, out=old)
        np.subtract(block, centre.astype(np.float32), out=new)
        new *= self._weight**-0.5

        self._mean = block_mean - old_share * move
        added = np.einsum("ij,ij->j", new, new)
        self._feature_variances = old_share * self._feature_variances + added
        self._factor = _compress(stack, self.rank, mature=self._weight > _MATURE_ROWS)
        self._solved = None

    def _solve(self) -> tuple[Matrix, Vector]:
        if self._solved is None:
            factor = self._factor.astype(np.float64)
            values, vectors = np.linalg.eigh(factor @ factor.T)
            top = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0))[::-1][: self.rank]
            rotation = (vectors[:, top] / np.sqrt(values[top])).astype(np.float32)
            self._solved = self._factor.T @ rotation, values[top].astype(np.float32)
        return self._solved


def _compress(stack: Matrix, rank: int, *, mature: bool) -> Matrix:
    """Return fewer rows with nearly the same leading axes: Q' stack, for an orthonormal Q.

    The best Q holds the leading eigenvectors of the stack's Gram matrix. The old factor, on top of
    the stack, is nearly the answer already, so two steps of subspace iteration from there come
    close at a third of the cost. For a `mature` factor, one does nearly as well.
    """
    if len(stack) <= 2 * rank:
        return stack
    keep = min(rank + _spare_axes(np.vecdot(stack[:rank], stack[:rank])), stack.shape[1])
    # A trace of the newest rows lets in directions that are orthogonal to all the old ones.
    if mature:
        columns = (stack @ (stack[:keep] + 0.05 * stack[-keep:]).T).astype(np.float64)
    else:
        gram = (stack @ stack.T).astype(np.float64)
        columns = gram @ (gram[:, :keep] + 0.01 * gram[:, -keep:])
    return _orthonormal(columns).T.astype(np.float32) @ stack


def _orthonormal(columns: Matrix) -> Matrix:
    """Orthonormalise by Cholesky, at a third of QR's cost, unless the columns are too alike."""
    products = columns.T @ columns
    triangle, failed = dpotrf(products)
    if not failed:
        inverse = dtrtri(triangle)[0]
        # With columns of unit length, this is about the square of their condition number.
        if products.diagonal() @ np.vecdot(inverse, inverse) < _WORST_CONDITION**2:
            basis: Matrix = columns @ inverse
            return basis
    return np.linalg.qr(columns).Q


def _spare_axes(variances: Vector) -> int:
    """How many axes to carry beyond the wanted ones, as candidates to replace them.

    Truncation costs variance when the last wanted axis matters nearly as much as the average one.
    """
    total = variances.sum()
    flatness = len(variances) * variances.min() / total if total else 1.0
    return int(np.ceil(len(variances) * np.interp(flatness, [0.2, 0.35], [0.25, 1])))
