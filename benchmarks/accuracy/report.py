"""The benchmark's tables: one for each order, and one that sums them up."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.accuracy.scoring import SOURCE, Result
from benchmarks.tables import print_table

LOSSES = (5, 10)  # in points: the streams that lose more are counted
ROUNDING = 1e-9  # one row in 20 is a loss of 5 points, and not of more


def print_report(results: list[Result]) -> None:
    print("Mean score (the worst stream's gain; streams that lose over 5 / over 10 points)\n")
    for order, in_order in _by("order", results).items():
        groups = _by("suite", in_order) | {"all": in_order}
        header = [order, "streams", *_by("method", in_order)]
        print_table(header, ([name, *_cells(group)] for name, group in groups.items()))

    header = ["method", "mean", "gain", "worst suite", "worst stream"]
    header += [*(f"lose over {loss}" for loss in LOSSES), "streams", "confidence gap"]
    print_table(header, ([name, *_totals(each)] for name, each in _by("method", results).items()))


def _cells(results: list[Result]) -> Iterator[object]:
    methods = _by("method", results)
    yield len(methods[SOURCE])
    for method, each in methods.items():
        harm = f" ({_worst(each):+.1f}; {' / '.join(map(str, _harmed(each)))})"
        yield f"{_mean('score', each):.1f}" + ("" if method == SOURCE else harm)


def _totals(results: list[Result]) -> list[object]:
    worst_suite = min(
        _mean("gain", suite)
        for in_order in _by("order", results).values()
        for suite in _by("suite", in_order).values()
    )
    has_confidence = results[0].confidence_gap is not None
    return [
        f"{_mean('score', results):.1f}",
        f"{_mean('gain', results):+.2f}",
        f"{worst_suite:+.1f}",
        f"{_worst(results):+.1f}",
        *_harmed(results),
        len(results),
        f"{_mean('confidence_gap', results):.1f}" if has_confidence else "–",
    ]


def _mean(field: str, results: list[Result]) -> float:
    """Each suite counts the same, however many streams it has."""
    suites = _by("suite", results).values()
    return fmean(fmean(getattr(result, field) for result in suite) for suite in suites)


def _worst(results: list[Result]) -> float:
    return min(result.gain for result in results)


def _harmed(results: list[Result]) -> list[int]:
    return [sum(result.gain < -loss - ROUNDING for result in results) for loss in LOSSES]


def _by(field: str, results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(getattr(result, field), []).append(result)
    return groups
