"""Sites to cut episodes from: a labelled source with its cameras, real or simulated."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.suites import ALL_SUITES, Domain, domains
from streamda.model.scores import unit

# Windows of equal size are trained on together, so the number of classes takes few values.
CLASS_COUNTS = np.array([2, 3, 4, 5, 7, 10, 14, 19, 30, 38, 60])
WIDEST = 520  # wider rows are projected at random, which keeps their geometry and saves time


class Site(NamedTuple):
    """The first `classes` labels are the source's. Cameras may also hold rows with higher ones."""

    source: Domain
    cameras: list[Domain]
    classes: int
    recorded: bool


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


@cache
def _narrow_domains(data: Path, suite: str) -> list[Domain]:
    found = domains(data, suite)
    width = found[0].features.shape[1]
    if width <= WIDEST:
        return found
    projection = np.random.default_rng(0).standard_normal((width, WIDEST), np.float32)
    return [each._replace(features=each.features @ projection) for each in found]


def real_site(
    data: Path, suite: str, rng: np.random.Generator, unmoved: float = 0.12
) -> Site | None:
    """Some domains of a suite as the source, with some of its classes and maybe of its columns."""
    found, recorded = _narrow_domains(data, suite), ALL_SUITES[suite].recorded
    found = [found[place] for place in rng.permutation(len(found))]
    sources = 1 if len(found) < 4 or rng.random() < 0.65 else rng.integers(2, min(len(found), 6))
    _, features, labels = zip(*found[:sources], strict=True)
    source, cameras = Domain(suite, np.vstack(features), np.concatenate(labels)), found[sources:]
    if rng.random() < unmoved:  # the source's own camera, at a later time
        count = len(source.labels)
        early = np.arange(count) < count // 2 if recorded else rng.random(count) < 0.5
        source, cameras = _some(source, early), [_some(source, ~early)]

    present = rng.permutation(np.flatnonzero(np.bincount(source.labels) >= 6))
    possible = CLASS_COUNTS[len(present) >= CLASS_COUNTS]
    if not len(possible):
        return None
    classes = int(possible[-1] if rng.random() < 0.5 else rng.choice(possible))
    numbers = np.full(max(each.labels.max() for each in found) + 1, classes)
    numbers[present] = np.arange(len(present))
    if rng.random() < 0.25:  # each class is a union of several, and so has several modes
        merged = present[: classes * rng.integers(2, 5)]
        numbers[merged] = np.arange(len(merged)) % classes

    width = source.features.shape[1]
    kept = width if rng.random() < 0.7 else min(width, int(log_uniform(rng, 12, 300)))
    columns = np.sort(rng.permutation(width)[:kept])
    source, *cameras = (
        Domain(suite, each.features[:, columns], numbers[each.labels])
        for each in (source, *cameras[:4])
    )
    return Site(_some(source, source.labels < classes), cameras, classes, recorded)


def _some(domain: Domain, chosen: np.ndarray) -> Domain:
    return Domain(domain.name, domain.features[chosen], domain.labels[chosen])


def simulated_site(rng: np.random.Generator) -> Site:
    """Classes made of Gaussian modes, seen by cameras that shift, shrink, turn and blur them."""
    classes = int(rng.choice(CLASS_COUNTS[:-1], p=np.array([4, 3, 3, 3, 3, 3, 2, 2, 1, 1]) / 25))
    width, modes = int(log_uniform(rng, 8, 200)), int(log_uniform(rng, 1, 16))
    every = classes + max(classes // 3, 1)

    def spectrum() -> np.ndarray:
        sizes = np.arange(1, width + 1) ** -rng.uniform(0.1, 1.1)
        return sizes / np.linalg.norm(sizes)

    def turn(angle: float) -> np.ndarray:
        twist = angle * rng.normal(size=(width, width)) / (8 * width) ** 0.5
        twist -= twist.T
        return np.linalg.solve(np.eye(width) - twist, np.eye(width) + twist)

    noise, signal = spectrum(), spectrum()[:, None] * turn(log_uniform(rng, 0.2, 6))

    def vectors(*shape: int, of_signal: float) -> np.ndarray:
        """Vectors of about unit length, with this share of their power along class directions."""
        along, across = rng.normal(size=(2, *shape, width))
        return of_signal**0.5 * along @ signal + (1 - of_signal) ** 0.5 * across * noise

    apart, clumped = log_uniform(rng, 0.25, 1.3), log_uniform(rng, 0.15, 1.2)
    means = apart * vectors(every, of_signal=1) * rng.lognormal(0, 0.25, (every, 1))
    families = rng.integers(max(every // 2, 1), size=every)
    means += rng.choice([0, 1.2]) * rng.random() * apart * vectors(every, of_signal=1)[families]
    centres = clumped * vectors(every, modes, of_signal=0.5)
    lights = log_uniform(rng, 0.1, 1.0) * vectors(rng.integers(1, 6), of_signal=0.1)
    blur, severity = log_uniform(rng, 0.25, 1.1), log_uniform(rng, 0.25, 2.4)
    base = log_uniform(rng, 0.3, 2) * rng.normal(size=width) / width**0.5
    mixing, rectified, normalised = turn(8), rng.random() < 0.3, rng.random() < 0.5

    def camera(shift: float, count: int) -> Domain:
        labels = rng.integers(every, size=count)
        renewed = min(shift, 1) * rng.random()
        own = (1 - renewed) ** 0.5 * centres
        own += renewed**0.5 * clumped * vectors(every, modes, of_signal=0.5)
        moved = shift * log_uniform(rng, 0.05, 0.8) * apart * vectors(every, of_signal=0.5)
        sizes = np.exp(-shift * rng.uniform(0, 0.8)) * rng.lognormal(0, 0.2, (count, 1))
        rows = sizes * (means[labels] + own[labels, rng.integers(modes, size=count)])
        rows += moved[labels] + lights[rng.integers(len(lights), size=count)]
        grain = blur * rng.lognormal(0, 0.25 * shift + 0.01) * rng.lognormal(0, 0.2, (every, 1))
        rows += grain[labels] * rng.normal(size=(count, width)) * noise @ turn(shift * rng.random())
        offset = log_uniform(rng, 0.1, 1.5) * vectors(of_signal=rng.random() ** 2)
        offset += log_uniform(rng, 0.02, 1.2) * rng.normal(size=every) @ means / every**0.5
        rows = (rows @ turn(shift * log_uniform(rng, 0.05, 0.8)) + shift * offset + base) @ mixing
        rows = rows.clip(0) if rectified else rows
        return Domain("simulated", (unit(rows) if normalised else rows).astype(np.float32), labels)

    source = camera(severity * rng.random(), max(900, 30 * every))
    cameras = [camera(severity * log_uniform(rng, 0.4, 1.6), 1200) for _ in range(2)]
    return Site(_some(source, source.labels < classes), cameras, classes, recorded=False)
