"""Finds how a scene has slid and turned between two grey pictures of one camera.

Phase correlation gives a shift for each of a grid of patches. It compares where edges lie and not
how bright they are, so a change of light leaves it alone. The patches then vote on one motion for
the whole frame, which outvotes cars, doors and a clock that is printed on the picture.

A point is the complex number x + iy, counted from the middle of the frame.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamda.arrays import Matrix

PIXELS = 40_000  # of the pictures that are compared
PATCH, GRID = 56, 48  # pixels: a patch's side, and about how far apart patches lie
PEAK = 6.0  # standard deviations of the correlation, which unrelated patches seldom reach
TOLERANCE = 1.5  # pixels, within which a patch agrees with a motion
MOST_TURN = 0.2  # in radians, or as a share of zoom
FAR_FACTOR = 1.5  # A row of bays also matches itself one bay on, so a far peak must stand out.
FEWEST_MOVED, FEWEST_STILL = 0.3, 0.2  # shares of the patches that must agree

Points = NDArray[np.complex128]


class Motion(NamedTuple):
    """Takes a point p to `turn * p + shift`, with distances as shares of the frame's width."""

    turn: complex = 1 + 0j
    shift: complex = 0j

    def then(self, other: "Motion") -> "Motion":
        return Motion(other.turn * self.turn, other.turn * self.shift + other.shift)

    def distance(self, other: "Motion") -> float:
        """Return how far apart, at most, the two take a point within half a width of the middle."""
        return abs(self.shift - other.shift) + abs(self.turn - other.turn) / 2


class Match(NamedTuple):
    support: float = 0  # the share of patches that agree, or 0 if the pictures do not match
    motion: Motion = Motion()


def working_size(width: int, height: int) -> tuple[int, int]:
    scale = (PIXELS / (width * height)) ** 0.5
    return max(round(width * scale), PATCH), max(round(height * scale), PATCH)


def match(before: Matrix, after: Matrix) -> Match:
    """Compare two pictures of the `working_size`."""
    starts, ends, patches = _tracks(before, after, 0j)
    stayed = np.abs(ends - starts) < TOLERANCE
    if 2 * stayed.sum() > patches:  # the usual case, which needs no search
        return _vote(starts, ends, patches, before.shape[1])
    # A patch finds only shifts that are small beside itself, so the whole picture goes first.
    (surface,), shifts = _correlate(before[None], after[None])
    far, near = np.where(np.abs(shifts) >= PATCH // 8, surface, 0), surface[np.abs(shifts) < 2]
    tracks = [(starts, ends, patches)]
    if far.max() > FAR_FACTOR * near.max():
        tracks.append(_tracks(before, after, shifts[far.argmax()]))
    best = max((_vote(*each, before.shape[1]) for each in tracks), key=lambda x: x.support)
    places = starts[stayed] / before.shape[1]
    slid = np.abs((best.motion.turn - 1) * places + best.motion.shift) * before.shape[1]
    if best.support >= max(FEWEST_MOVED, 2 * np.count_nonzero(slid > TOLERANCE) / patches):
        return best
    return Match(share if (share := stayed.sum() / patches) >= FEWEST_STILL else 0)


def _tracks(before: Matrix, after: Matrix, offset: complex) -> tuple[Points, Points, int]:
    """Return where the patches that were found start and end, and the number of all patches.

    Each patch is looked for around the place to which `offset` takes it.
    """
    (height, width), right, down = before.shape, round(offset.real), round(offset.imag)
    xs, ys = (each.ravel() for each in np.meshgrid(_corners(width, right), _corners(height, down)))
    if not len(xs):
        return np.zeros(0, complex), np.zeros(0, complex), 1
    old, new = (sliding_window_view(each, (PATCH, PATCH)) for each in (before, after))
    shifts, peaks = _peaks(*_correlate(old[ys, xs], new[ys + down, xs + right]))
    starts = (xs + 1j * ys + complex(PATCH - width, PATCH - height) / 2)[peaks > PEAK]
    return starts, starts + shifts[peaks > PEAK] + complex(right, down), len(xs)


def _corners(length: int, offset: int) -> NDArray[np.int_]:
    """Return where patches begin along one side, so that they lie in both pictures."""
    first, last = max(-offset, 0), length - PATCH - max(offset, 0)
    return np.linspace(first, last, round(length / GRID) if last >= first else 0, dtype=int)


def _correlate(before: Matrix, after: Matrix) -> tuple[Matrix, Points]:
    """Return a row of correlations for each pair of pictures, and the shift of each column."""
    count, height, width = before.shape
    window, band, shifts = _weights(height, width)
    old, new = (np.fft.rfft2((x - x.mean((1, 2), keepdims=True)) * window) for x in (before, after))
    cross = new * old.conj()
    surfaces = np.fft.irfft2(band * cross / (np.abs(cross) + 1), (height, width))
    return surfaces.reshape(count, -1), shifts


def _peaks(surfaces: Matrix, shifts: Points) -> tuple[Points, Matrix]:
    """Return each row's shift, and the height of its peak in standard deviations."""
    highest = surfaces.max(1, keepdims=True)
    # The centre of the peak is finer than a pixel.
    near = np.abs(shifts - shifts[surfaces.argmax(1), None]) < 2
    mass = np.maximum(surfaces - highest / 3, 0) * near + 1e-12 * near
    return mass @ shifts / mass.sum(1), highest[:, 0] / (surfaces.std(1) + 1e-9)


@cache
def _weights(height: int, width: int) -> tuple[Matrix, Matrix, Points]:
    """Return the window, the weight of each frequency, and the shift of each correlation."""
    window = np.sqrt(np.outer(np.hanning(height), np.hanning(width)))
    down, across = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    band = np.exp(-8 * (down**2 + np.fft.rfftfreq(width) ** 2))  # The finest detail is noise.
    shifts = (across * width + 1j * down * height).ravel()
    return window.astype(np.float32), band.astype(np.float32), shifts


def _vote(starts: Points, ends: Points, patches: int, width: int) -> Match:
    """Each pair of patches proposes a motion. The one with most votes is fitted to its voters."""
    first, second = np.nonzero(np.triu(np.abs(starts - starts[:, None]) > PATCH / 2))
    turns = (ends[first] - ends[second]) / (starts[first] - starts[second])
    misses = turns[:, None] * (starts - starts[first, None]) - (ends - ends[first, None])
    votes = (np.abs(misses) < TOLERANCE)[np.abs(turns - 1) < MOST_TURN]
    if not len(votes):
        return Match()
    voters = votes[votes.sum(1).argmax()]
    (turn, shift), *_ = np.linalg.lstsq(np.vander(starts[voters], 2), ends[voters])
    return Match(voters.sum() / patches, Motion(complex(turn), complex(shift) / width))
