"""Offers rows for review: most for their worth, and some at random to measure the accuracy."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamda.adaptation.labels.refs import Refs
from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.memory.rows import Rows, bounded
from streamda.arrays import Mask, Matrix, Vector
from streamda.model.predictor import Predictor
from streamda.model.scores import unit
from streamda.records.entries import KeptRow, Origin

KNOWN_ROWS = 384  # Look-alikes of this many of the newest labels and offers are worth less.
RANDOM_EVERY = 5  # One offer in this many is drawn at random, to measure the accuracy.
NOISE = 0.15  # A label has this variance, where the prior has 1.


class Scene(NamedTuple):
    """All the rows of a scene that are at hand, raw and oldest first."""

    rows: Rows
    weights: Vector  # how many of the scene's rows each stands for; 0 for a near-copy


def offers(
    count: int, scene: Scene, store: LabelStore, served: Predictor, refs: Refs
) -> list[KeptRow]:
    """Return up to `count` new offers. A smaller count gives the start of the same list."""
    if count < 1:
        return []
    view, free, distinct = store.view, _free(scene.rows, store, refs), scene.weights > 0
    # Near-copies come last, and only because a scene that shows one picture has nothing else.
    copies = scene.rows[np.flatnonzero(free & ~distinct)[::-1][:count]]
    rows, weights, free = scene.rows[distinct], scene.weights[distinct], free[distinct]
    # Some rows are reserved for the draw, or it would get only what the choice left: easy rows.
    reserved = rows.digests % RANDOM_EVERY == 0
    by_lot = np.argsort(rows.digests)
    drawn = iter(by_lot[(free & reserved)[by_lot]].tolist())

    found = []
    if free.any():
        known = [each.values for each in (*view.standing, *view.queue)][-KNOWN_ROWS:]
        raw, extra = np.vstack([rows.values, *known]), (0, len(known))
        chosen = choose(
            bounded(store.source, raw),
            served.probabilities(raw),
            np.pad(weights, extra),
            np.arange(len(raw)) >= len(rows),
            np.pad(free & ~reserved, extra),
        )
        before = sum(bool(each.offered) for each in view.entries)
        for at, origin, worth in islice(_in_turn(chosen, drawn, before), count):
            found.append(replace(store.as_kept(rows[at : at + 1], origin)[0], worth=worth))
    return [*found, *store.as_kept(copies, "chosen")][:count]


def _free(rows: Rows, store: LabelStore, refs: Refs) -> Mask:
    """Return which rows were never offered or labelled, and are the latest of their ref."""
    view = store.view
    waiting = (each.ref for each in (*view.queue, *view.audit_queue))
    taken: set[str | int] = {"", *waiting, *view.by_digest}
    free = []
    for ref, digest in zip(rows.refs[::-1], rows.digests[::-1].tolist(), strict=True):
        is_latest = refs.reused.get(refs.shown(ref), digest) == digest
        free.append(is_latest and taken.isdisjoint((ref, digest)))
        taken.update((ref, digest) if is_latest else ())
    return np.array(free[::-1], np.bool_)


def _in_turn(
    chosen: Iterator[tuple[int, float]], drawn: Iterator[int], before: int
) -> Iterator[tuple[int, Origin, float]]:
    """Put a drawn row among the chosen ones once in RANDOM_EVERY offers, `before` included.

    It gets the worth of the next chosen row, so that a review of the fleet keeps the proportion.
    """
    worth = 0.0
    for place, worth in chosen:
        before += 1
        if before % RANDOM_EVERY == 0 and (lot := next(drawn, None)) is not None:
            before += 1
            yield lot, "drawn", worth
        yield place, "chosen", worth
    for lot in drawn:
        yield lot, "drawn", worth


def choose(
    rows: Matrix, probabilities: Matrix, weights: Vector, known: Mask, eligible: Mask
) -> Iterator[tuple[int, float]]:
    """Return the places of eligible rows, best first, each with the share of doubt that it removes.

    The best are doubtful and resemble many other doubtful rows. Errors are taken for a Gaussian
    process over the standardised rows. Each choice removes the most of its variance, weighted by
    doubt, given the `known` rows and the choices before.
    """
    probabilities = np.sqrt(probabilities)  # A second choice then counts under a sure answer too.
    probabilities /= probabilities.sum(1, keepdims=True)
    points = unit(rows - rows.mean(0))
    covariance = (np.exp(3 * (points @ points.T - 1)) + probabilities @ probabilities.T) / 2
    second, best = np.sort(probabilities)[:, -2:].T
    doubt, eligible = 1.001 - (best - second), eligible.copy()
    at_stake = (doubt * weights / weights.sum()).astype(np.float32)

    noise = NOISE * np.eye(known.sum(), dtype=np.float32)
    told = covariance[known]
    covariance -= told.T @ np.linalg.solve(told[:, known] + noise, told)
    while eligible.any():
        variances = covariance.diagonal() + NOISE
        worth = np.sqrt(doubt) * (at_stake @ np.square(covariance)) / variances
        place = int(np.where(eligible, worth, -1).argmax())
        yield place, float(worth[place])
        eligible[place] = False
        covariance -= np.outer(covariance[place], covariance[place] / variances[place])
