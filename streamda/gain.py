"""What adapting gained, estimated from labels on a random sample of the changed answers.

The served model and the source model can differ in accuracy only where their answers differ. The
share of such answers is known without labels, so the gain is that share times the served model's
lead among them. This module also spreads an audit over a fleet, and pools the cameras' results.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from math import exp, log, sqrt
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

Z = 1.645  # A normal estimate lies within this many standard errors 90% of the time.
DATED = 1 / 8  # A sample is dated once this many more answers have changed, as a share of its own.
ODDS = 10  # A loss must explain the labels this many times better than chance does.
# Under a loss, a label that tells the models apart sides with the source model at such a rate.
_LOSS_RATES = 0.55, 0.65, 0.75, 0.85, 0.95


class Tally(Struct, frozen=True, omit_defaults=True):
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
        """Return the tally of one simple random sample of the changed rows."""
        if not labels:
            return cls(rows, changed, unjudged=changed, skipped=skipped)
        each, unjudged = changed / labels, changed * skipped / (labels + skipped)
        sums = changed, each * better, each * worse, each * changed
        return cls(rows, changed, unjudged, *sums, labels, skipped)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*map(astuple, tallies), strict=True)))

    def extended(self, later: "Tally") -> "Tally":
        """Return the same result, standing also for later answers that nobody has audited.

        It grows no faster than the traffic, nor than the number of changed answers.
        """
        factor = 1 + min(later.rows / self.rows, later.changed / self.changed)
        in_rows = "changed", "unjudged", "weight", "better", "worse"
        sums = {name: factor * getattr(self, name) for name in in_rows}
        return replace(self, rows=self.rows + later.rows, squares=factor**2 * self.squares, **sums)

    def _lead(self) -> tuple[float, float, float]:
        """Return the served model's lead in accuracy on the changed rows, and its 90% interval.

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
        """Return the gain's fields in a status, as shares of all rows.

        The estimate takes unjudged rows to be like the labelled ones. The interval assumes nothing
        about them, because people skip the hard rows and choose which cameras to audit.
        """
        gain = low = high = None
        if self.weight:
            lead, least, most = self._lead()
            share, unjudged = self.changed / self.rows, self.unjudged / self.changed
            gain = share * lead
            low = share * ((1 - unjudged) * least - unjudged)
            high = share * ((1 - unjudged) * most + unjudged)
        return {"gain": gain, "gain_low": low, "gain_high": high, "audit_labels": self.labels}


def in_points(figures: Mapping[str, Any], unit: str = " points") -> str:
    """Return a stream's or the fleet's gain and its interval, in words."""
    gain, low, high = (100 * figures[name] for name in ("gain", "gain_low", "gain_high"))
    return f"{gain:+.1f}{unit} ({low:+.1f} to {high:+.1f})"


def shows_loss(worse: int, better: int, attempt: int) -> bool:
    """Return whether the counts of labels that side with each model prove a loss.

    The test is repeated after every label, so a 90% interval would often lie below zero by chance.
    A likelihood ratio does not: without a loss, it ever reaches x with a chance of at most 1/x.
    Each of a camera's audits begins another `attempt`, counted from 1, which needs higher odds.
    """
    logs = (worse * log(2 * rate) + better * log(2 - 2 * rate) for rate in _LOSS_RATES)
    return sum(exp(min(each, 100)) for each in logs) / len(_LOSS_RATES) >= ODDS * attempt


class CameraAudit(Struct, frozen=True, omit_defaults=True):
    """A camera's answers since its last reset, in three parts."""

    number: int = 0  # of the last audit of the fleet in which one of its rows was answered
    earlier: Tally = Tally()  # the answers that were audited before that one
    latest: Tally = Tally()  # those that were audited in it, or since
    unaudited: Tally = Tally()

    def split(self, number: int) -> tuple[Tally, Tally]:
        """Return the answers that this audit of the fleet leaves alone, and those it samples."""
        is_dated = self.unaudited.changed > DATED * self.latest.changed
        if self.latest.changed and (self.number == number or not is_dated):
            return self.earlier, self.latest.extended(self.unaudited)
        return Tally.total([self.earlier, self.latest]), self.unaudited


def next_audit(cameras: Mapping[str, CameraAudit]) -> int:
    """Return the number of the fleet's audit that is to go on, or of a new one if that is dated."""
    number = max((each.number for each in cameras.values()), default=0)
    sampled = [each for each in cameras.values() if each.number == number and each.latest.changed]
    since = sum(each.unaudited.changed for each in sampled)
    return number + (since > DATED * sum(each.latest.changed for each in sampled))


def audit_order(cameras: Mapping[str, CameraAudit], left: Mapping[str, int]) -> Iterator[str]:
    """Yield the camera of each next row of a fleet's audit, while a camera has rows `left`.

    At any point, each camera has had turns in proportion to its changed answers. So every changed
    answer of the fleet is as likely to be drawn as any other, whenever the person stops.
    """
    number = next_audit(cameras)

    def turns(name: str) -> Iterator[tuple[float, str]]:
        _, tally = cameras[name].split(number)
        for ahead in range(left[name] if tally.changed else 0):
            yield _turn(name, number, tally, ahead), name

    return (name for _, name in heapq.merge(*map(turns, left)))


def pooled(cameras: Mapping[str, CameraAudit]) -> Tally:
    """Return the fleet's tally.

    A camera with few changed answers gets one label or none, by chance. The labels that the latest
    audit gave to such cameras are therefore one sample, which stands for all of them. A label of
    an earlier audit knows nothing of later traffic, so it stands only for its own camera.
    """
    number = max((each.number for each in cameras.values()), default=0)
    parts = {name: each.split(number) for name, each in cameras.items()}
    reached = min((_turn(k, number, x) for k, (_, x) in parts.items() if x.changed), default=0)
    own, small = [past for past, _ in parts.values()], list[Tally]()
    for name, (_, tally) in parts.items():
        is_earlier = tally.labels and cameras[name].number < number
        is_large = tally.labels > 1 or tally.changed * reached >= 1
        (own if is_earlier or is_large else small).append(tally)
    better, worse = sum(bool(x.better) for x in small), sum(bool(x.worse) for x in small)
    rest = Tally.total(small)
    sample = Tally.of(rest.rows, rest.changed, better, worse, rest.labels, rest.skipped)
    return Tally.total([*own, sample])


def _turn(name: str, number: int, tally: Tally, ahead: int = 0) -> float:
    """Return when the camera's next row is due, or one `ahead`. Each audit starts at random."""
    start = int.from_bytes(sha256(f"{number} {name}".encode()).digest()[:4], "big") / 2**32
    return (start + tally.labels + tally.skipped + ahead) / tally.changed
