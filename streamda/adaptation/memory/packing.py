"""Quantises matrices to one or two bytes a value, to save memory between uses.

The values are integers, since numpy takes several times as long to convert to float16.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamda.arrays import Indices, Matrix, Vector

WIDE = 512  # Wider rows are packed more coarsely, since their rounding errors average out.


class Packed(Struct, frozen=True):
    """A matrix as multiples of one step for each row. A daemon may keep the multiples on disk."""

    multiples: NDArray[Any]
    steps: Vector


def pack(matrix: Matrix, kind: type[np.int8 | np.int16] = np.int16) -> Packed:
    """Round each row as finely as its own largest value allows."""
    most = np.iinfo(kind).max + 0.25  # The largest float32 must be rounded down.
    work = np.abs(matrix)  # One buffer serves every step, so that it stays in the cache.
    steps = np.maximum(work.max(1, initial=0), 1e-30) / most
    np.multiply(matrix, (1 / steps)[:, None], out=work)
    return Packed(np.rint(work, out=work).astype(kind), steps)


def unpack(packed: Packed) -> Matrix:
    matrix = np.array(packed.multiples, np.float32, order="C")
    matrix *= packed.steps[:, None]
    return matrix


def unrounded(matrix: Matrix) -> Packed:
    """Return the matrix as a `Packed`, at its full size and precision."""
    return Packed(matrix, np.ones(len(matrix), np.float32))


def rounded(weights: Matrix) -> Matrix:
    """Drop the weights' last digits, so that `pack_exactly` can halve their size."""
    return unpack(_truncated(weights))


def pack_exactly(weights: Matrix) -> Packed:
    """Pack weights without loss, since a stored version must give the same answers."""
    packed = _truncated(weights)
    return packed if np.array_equal(unpack(packed), weights) else unrounded(weights)


def _truncated(matrix: Matrix) -> Packed:
    """Round towards zero, in steps that are powers of two, so packing again changes nothing."""
    exponents = np.frexp(np.maximum(np.abs(matrix).max(1), 2.0**-100))[1]
    steps = np.ldexp(np.float32(1), exponents - 15)
    return Packed((matrix / steps[:, None]).astype(np.int16, order="C"), steps)


def stacked(parts: Sequence[Packed], places: Indices | slice = slice(None)) -> Packed:
    """Stack the parts, and return the rows at these places."""
    columns = zip(*((each.multiples, each.steps) for each in parts), strict=True)
    return Packed(*(np.concatenate(column)[places] for column in columns))
