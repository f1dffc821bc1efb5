"""The streamed PCA against exact PCA for quality, and against scikit-learn's for speed.

python -m benchmarks.pca DATA_FOLDER [--repeats 5]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from unittest.mock import patch

import numpy as np
from scipy.linalg import svd
from scipy.stats import ortho_group
from sklearn.decomposition import IncrementalPCA as Peer
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.suites import domains
from streamda.arrays import Matrix
from streamda.subspace.incremental import IncrementalPCA

RANK = 64
BLOCKS = (64, 128, 256)
HALF_LIFE = 1024
SUITES = ("parking", "surf", "office31")


def largest_domain(data: Path, suite: str) -> Matrix:
    """Row-major, as rows come off the wire; a .mat file's are column-major."""
    return np.ascontiguousarray(max((domain.features for domain in domains(data, suite)), key=len))


def feed(update: Callable[[Matrix], object], rows: Matrix, block: int) -> None:
    for start in range(0, len(rows), block):
        update(rows[start : start + block])


def judge(rows: Matrix) -> Callable[[Matrix], str]:
    """Scores a basis by the variance that it captures, as a share of what exact PCA does."""
    covariance = np.cov(rows.T)
    best = np.linalg.eigvalsh(covariance)[-RANK:].sum()
    return lambda basis: f"{np.trace(basis.T @ covariance @ basis) / best:.2%}"


def quality(rows: Matrix) -> Iterator[list[object]]:
    share = judge(rows)
    for block in BLOCKS:
        ours, peer = IncrementalPCA(RANK), Peer(RANK)
        feed(ours.update, rows, block)
        feed(peer.partial_fit, rows, block)
        yield [rows.shape[1], len(rows), block, share(ours.basis), share(peer.components_.T)]


def tracking(rows: Matrix) -> Iterator[list[object]]:
    """Five half-lives of a stream, and then the same stream under a random rotation."""
    rng = np.random.default_rng(0)
    centred = rows - rows.mean(0)
    rotated = centred @ ortho_group.rvs(rows.shape[1], random_state=rng).astype(np.float32)
    share = judge(rotated)
    stream = np.vstack([rng.choice(centred, 5 * HALF_LIFE), rng.choice(rotated, 4 * HALF_LIFE)])
    ends = range(5 * HALF_LIFE, len(stream) + 1, HALF_LIFE)

    for name, half_life in ("streamda", HALF_LIFE), ("streamda, no forgetting", None):
        pca, shares = IncrementalPCA(RANK, half_life), []
        for part in np.split(stream, ends[:-1]):
            pca.update(part)
            shares.append(share(pca.basis))
        yield [rows.shape[1], name, *shares]

    def exact(seen: Matrix) -> Matrix:
        covariance = np.cov(seen.T, aweights=0.5 ** (np.arange(len(seen))[::-1] / HALF_LIFE))
        return np.linalg.eigh(covariance).eigenvectors[:, -RANK:]

    yield [rows.shape[1], "exact, same weights", *(share(exact(stream[:end])) for end in ends)]


def speed(rows: Matrix, repeats: int) -> Iterator[list[object]]:
    def plain() -> Callable[[Matrix], object]:
        return IncrementalPCA(RANK).update

    def with_read() -> Callable[[Matrix], object]:
        pca = IncrementalPCA(RANK)
        return lambda block: pca.update(block) or pca.basis

    def rate(update: Callable[[Matrix], object], block: int) -> float:
        # The first rows only fill our factor, at almost no cost, so they are not timed.
        update(rows[:256])
        timed = rows[256 : len(rows) // 256 * 256]
        started = process_time()
        feed(update, timed, block)
        return len(timed) / (process_time() - started)

    def rates(block: int) -> list[float]:
        stock = rate(Peer(RANK).partial_fit, block)
        # Given float32 rows, the peer still works in float64 from its second block on.
        with patch("scipy.linalg.svd", lambda x, **options: svd(x.astype(np.float32), **options)):
            peer = Peer(RANK)
            single = rate(peer.partial_fit, block)
        assert peer.components_.dtype == np.float32
        return [stock, single, rate(plain(), block), rate(with_read(), block)]

    for block in BLOCKS:
        stock, single, ours, read = np.median([rates(block) for _ in range(repeats)], axis=0)
        ratios = (f"{ratio:.1f}" for ratio in (ours / stock, ours / single, read / single))
        yield [rows.shape[1], block, f"{ours:,.0f}", *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=5, help="timed passes; the median counts")
    options = parser.parse_args()
    streams = [largest_domain(options.data, suite) for suite in SUITES]
    with threadpool_limits(1):
        print_table(
            ["width", "rows", "block", "streamda", "scikit-learn"],
            (line for rows in streams for line in quality(rows)),
        )
        print_table(
            ["width", "PCA", "at the turn", "1 half-life", "2", "3", "4"],
            (line for rows in streams for line in tracking(rows)),
        )
        print_table(
            ["width", "block", "rows/s", "× scikit-learn", "× it in float32", "same, with a read"],
            (line for rows in streams for line in speed(rows, options.repeats)),
        )


if __name__ == "__main__":
    main()
