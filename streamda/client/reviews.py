"""Chooses the rows of a review or an audit across a whole fleet, given its status."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import islice
from math import inf
from typing import TypeVar

from streamda.client.reports import Record, audits
from streamda.gain import audit_order, next_audit
from streamda.labelling import AuditItem, ReviewItem
from streamda.wire.routing import rank

FLEET_REVIEW_STREAMS = 64  # the least healthy, whose rows a review of the fleet compares

T = TypeVar("T")


def fleet_review(
    report: Record, n: int, offers: Callable[..., list[ReviewItem]]
) -> list[ReviewItem]:
    """Look at each stream's offers without keeping them, and then take the best n."""
    health = {
        name: inf if record["health"] is None else record["health"]
        for name, record in _open_to_labels(report).items()
        if record["feed"] == "ok"
    }
    worst = sorted(health, key=health.__getitem__)[:FLEET_REVIEW_STREAMS]
    best = heapq.merge(*[offers(name, n, keep=False) for name in worst], key=lambda x: -x.worth)
    return _in_order([item.stream for item in islice(best, n)], offers)


def fleet_audit(report: Record, n: int, draw: Callable[..., list[AuditItem]]) -> list[AuditItem]:
    records = _open_to_labels(report)
    cameras, left = audits(records), {name: record["to_audit"] for name, record in records.items()}
    order = list(islice(audit_order(cameras, left), n))
    return _in_order(order, partial(draw, number=next_audit(cameras)))


def _open_to_labels(report: Record) -> dict[str, Record]:
    endpoints = [*report["daemons"], *report["unreachable"]]
    return {
        name: record
        for name, record in report["streams"].items()
        if not record["error"] and rank(endpoints, name)[0] not in report["unreachable"]
    }


def _in_order(order: list[str], fetch: Callable[[str, int], list[T]]) -> list[T]:
    """Return an item for each stream's place in the order, with one request a stream."""
    items = {name: iter(fetch(name, order.count(name))) for name in set(order)}
    return [item for name in order for item in islice(items[name], 1)]
