"""What adapting gained, estimated from labels on a random sample of the changed answers.

The served model and the source model can differ in accuracy only where their answers differ. The
share of such answers is known without labels, so the gain is that share times the served model's
lead among them. This module also spreads an audit over a fleet, and pools the cameras' results.
"""

import heapq
from collections.abc import Iterator, Mapping
from hashlib import sha256
from math import sqrt
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

Z = 1.645  # A normal estimate lies within so many standard errors 90% of the time.
_IN_ROWS = "changed", "unjudged", "weight", "better", "worse"


class Tally(Struct, frozen=True):
    """The result of an audit of some answers. The tallies of different answers add up.

    Each label has a weight, which is the number of changed answers that it stands for.

    >>> tally = Tally.of(rows=1000, changed=200, better=35, worse=10, labels=50, skipped=0)
    >>> in_points(tally.figures())
    '+10.0 points (+5.9 to +13.3)'
    """

    rows: float = 0
    changed: float = 0  # the rows that the two models answered differently
    unjudged: float = 0  # the changed rows for which only a skipped row stands, or none at all
    weight: float = 0  # of all labels
    better: float = 0  # the weight of the labels that side with the served model
    worse: float = 0  # the weight of the labels that side with the source model
    squares: float = 0  # the sum of the squared weights
    labels: int = 0
    skipped: int = 0

    @classmethod
    def of(
        cls, rows: float, changed: float, better: int, worse: int, labels: int, skipped: int
    ) -> "Tally":
        """The tally of one simple random sample of the changed rows."""
        if not labels:
            return cls(rows, changed, unjudged=changed, skipped=skipped)
        each, unjudged = changed / labels, changed * skipped / (labels + skipped)
        sums = changed, each * better, each * worse, each * changed
        return cls(rows, changed, unjudged, *sums, labels, skipped)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def scaled_to(self, rows: int) -> "Tally":
        """The same result, standing for another number of rows."""
        factor = rows / self.rows if self.rows else 0
        sums = {name: factor * getattr(self, name) for name in _IN_ROWS}
        return replace(self, rows=rows, squares=factor**2 * self.squares, **sums)

    def lead(self) -> tuple[float, float, float]:
        """The served model's lead in accuracy on the changed rows, and its 90% interval.

        The interval is Agresti and Min's for paired proportions, at Kish's effective sample size.
        """
        lead, size = (self.better - self.worse) / self.weight, self.weight**2 / self.squares
        better, worse = (
            (size * each / self.weight + 0.5) / (size + 2) for each in (self.better, self.worse)
        )
        margin = Z * sqrt((better + worse - (better - worse) ** 2) / (size + 2))
        low, high = max(better - worse - margin, -1), min(better - worse + margin, 1)
        return lead, min(low, lead), max(high, lead)

    def figures(self) -> dict[str, Any]:
        """The gain's fields in a status, as shares of all rows.

        The estimate takes unjudged rows to be like the labelled ones. The interval assumes nothing
        about them, because people skip the hard rows and choose which cameras to audit.
        """
        gain = low = high = None
        if self.weight:
            lead, least, most = self.lead()
            share, unjudged = self.changed / self.rows, self.unjudged / self.changed
            gain = share * lead
            low = share * ((1 - unjudged) * least - unjudged)
            high = share * ((1 - unjudged) * most + unjudged)
        return {"gain": gain, "gain_low": low, "gain_high": high, "audit_labels": self.labels}


def in_points(figures: Mapping[str, Any], unit: str = " points") -> str:
    """A stream's or the fleet's gain and its interval, in words."""
    gain, low, high = (100 * figures[name] for name in ("gain", "gain_low", "gain_high"))
    return f"{gain:+.1f}{unit} ({low:+.1f} to {high:+.1f})"


def audit_order(cameras: Mapping[str, Tally], left: Mapping[str, int]) -> Iterator[str]:
    """Yield the camera of each next row of a fleet's audit, while a camera has rows `left`.

    At any point, each camera has had turns in proportion to its changed answers. So every changed
    answer of the fleet is as likely to be drawn as any other, whenever the person stops.
    """

    def turns(name: str) -> Iterator[tuple[float, str]]:
        return ((_turn(name, cameras[name], ahead), name) for ahead in range(left[name]))

    merged = heapq.merge(*(turns(name) for name in left if cameras[name].changed))
    return (name for _, name in merged)


def pooled(cameras: Mapping[str, Tally]) -> Tally:
    """The fleet's tally, from those of its cameras, each scaled to the camera's traffic.

    A camera with few changed answers gets one label or none, by chance. The labels of such cameras
    are therefore one sample, which stands for all of them.
    """
    reached = min((_turn(name, x) for name, x in cameras.items() if x.changed), default=0)
    total, small, better, worse = Tally(), Tally(), 0, 0
    for tally in cameras.values():
        if tally.labels > 1 or tally.changed * reached >= 1:
            total += tally
        else:
            small += tally
            better, worse = better + bool(tally.better), worse + bool(tally.worse)
    return total + Tally.of(small.rows, small.changed, better, worse, small.labels, small.skipped)


def _turn(name: str, tally: Tally, ahead: int = 0) -> float:
    """When the camera's next row is due, or a later one. Its name gives it a random start."""
    start = int.from_bytes(sha256(name.encode()).digest()[:4], "big") / 2**32
    return (start + tally.labels + tally.skipped + ahead) / tally.changed
