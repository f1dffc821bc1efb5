"""Prometheus metrics, built at each scrape from the streams' status records and the counters."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamda import __version__
from streamda.daemon import counters
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.daemon.registry import Source
from streamda.daemon.settings import Settings

Series = dict[str, tuple[str, Callable[[Stream], float | None]]]


def _status(field: str) -> Callable[[Stream], float | None]:
    return attrgetter(f"status.{field}")


STREAM_COUNTERS: Series = {
    "rows": ("Rows received.", lambda stream: stream.counts[counters.RECEIVED]),
    "rows_learned": ("Rows learned from.", _status("rows_learned")),
    "rows_sampled_out": ("Rows that a settled stream had no need of.", _status("rows_sampled_out")),
    "rows_skipped": ("Rows that learning had to pass over.", lambda stream: stream.rows_skipped),
    "unknown_rows": ("Rows answered with unknown.", lambda stream: stream.counts[counters.UNKNOWN]),
    "alignment_refreshes": ("Refreshes of the alignment.", _status("refreshes")),
    "fallbacks": ("Returns to the source model on signs of harm.", _status("fallbacks")),
    "drift_events": ("Changes of the camera, not of its class mix.", _status("drift_events")),
}
# These describe a live stream, so they vanish when it falls silent.
STREAM_GAUGES: Series = {
    "health": ("Ranks cameras, from 0 to 1; it is not accuracy.", _status("health")),
    "confidence_ratio": ("Mean confidence of recent answers.", _status("confidence")),
    "subspace_dims": ("Size of the aligned subspace.", _status("dims")),
    "subspace_max_dims": ("Largest size that the eigengap rule permits.", _status("max_dims")),
    "subspace_angle_radians": ("Angle between source and stream subspaces.", _status("angle")),
    "tdas": ("Closeness to the source once aligned; 1 is as held-out source.", _status("tdas")),
    "tdas_unaligned": ("Closeness to the source before alignment.", _status("tdas_unaligned")),
    "hdh_ratio": ("How well source and stream are told apart; 0.5 is alike.", _status("hdh")),
    "drift_score": ("Evidence that the camera changed; 1 is the alarm.", _status("drift_score")),
    "class_mix_shift": ("How far the class mix has moved, 0 to 1.", _status("mix_shift")),
    "model_version": ("Version of the serving model; 0 is the source.", _status("version")),
    "agreement_ratio": ("Agreement of the adapted and source models.", _status("agreement")),
    "accuracy_ratio": ("Accuracy on labelled rows drawn at random.", _status("accuracy")),
    "accuracy_low_ratio": ("The low end of its 90% interval.", _status("accuracy_low")),
    "accuracy_high_ratio": ("The high end of its 90% interval.", _status("accuracy_high")),
    "frozen_accuracy_ratio": ("The source model's on the same rows.", _status("frozen_accuracy")),
    "adapted_accuracy_ratio": ("The adapted model's, served or not.", _status("adapted_accuracy")),
    "feed_stuck": ("1 while rows repeat exactly.", lambda stream: stream.status.feed == "stuck"),
    "feed_blind": ("1 while rows show nothing.", lambda stream: stream.status.feed == "blind"),
    "feed_foreign": (
        "1 while rows are foreign.",
        lambda stream: stream.status.feed == "foreign",
    ),
    "stand_in": ("1 while this daemon answers in place of another.", attrgetter("stand_in")),
    "learning_frozen": ("1 while an operator has frozen the stream.", _status("frozen")),
}
LASTING_GAUGES: Series = {
    "labels": ("Labels held.", _status("labels")),
    "rows_to_review": ("Rows that were offered, and wait for a label.", _status("to_review")),
    "learning_stopped": ("1 after an error in learning.", lambda stream: stream.error is not None),
    "drift_acknowledged": (
        "1 from a reset until the camera next changes.",
        lambda stream: 1 if stream.status.drift_events and stream.drifted_at is None else None,
    ),
    "last_seen_timestamp_seconds": (
        "When the stream last sent rows.",
        lambda stream: stream.counts[counters.LAST_SEEN],
    ),
}


class Metrics(Collector):
    """Runs in a scrape's thread, so it only reads, and only what is replaced whole."""

    def __init__(self, fleet: Fleet, shared: counters.Counters, settings: Settings) -> None:
        self._fleet, self._counters, self._settings = fleet, shared, settings
        self._processes = {
            "server": ProcessCollector(pid=os.getppid, registry=None),
            "learner": ProcessCollector(registry=None),
        }

    def text(self) -> bytes:
        """A whole scrape, in Prometheus's text format."""
        return "".join(self._of_streams()).encode() + generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._of_daemon()
        yield from self._of_processes()

    def _of_streams(self) -> Iterator[str]:
        """Written here, since prometheus_client takes ten times as long over a fleet's series."""
        streams = [(f'stream="{_escaped(x.name)}"', x) for x in list(self._fleet.streams.values())]
        recently = time.time() - self._settings.stale_after
        live = [each for each in streams if each[1].counts[counters.LAST_SEEN] >= recently]
        for kind, series, members in (
            ("counter", STREAM_COUNTERS, streams),
            ("gauge", LASTING_GAUGES, streams),
            ("gauge", STREAM_GAUGES, live),
        ):
            for name, (words, read) in series.items():
                yield _family(name, kind, words, ((label, read(x)) for label, x in members))
        serving = ((f'serving="{x.status.serving}",{label}', 1) for label, x in live)
        yield _family("model_info", "gauge", "Which model serves.", serving)
        shares = (
            (f'class="{_escaped(name)}",{label}', share)
            for label, stream in live
            for name, share in stream.status.class_shares.items()
        )
        words = "Share of recent answers, for the commonest classes."
        yield _family("class_share_ratio", "gauge", words, shares)
        sources = ((f"{_source_labels(x.source)},{label}", 1) for label, x in streams)
        yield _family("source_info", "gauge", "The stream's source model.", sources)

    def _of_daemon(self) -> Iterator[Metric]:
        counts, checkpoints = self._counters.daemon, self._fleet.checkpoints
        failures = checkpoints.failures + self._fleet.records.failures
        for kind, name, words, value in (
            (Counter, "rows_answered", "Rows answered.", counts[counters.ALL_ANSWERED]),
            (Counter, "dropped_replies", "Replies not read.", counts[counters.DROPPED_REPLIES]),
            (Counter, "checkpoint_failures", "Checkpoints or records not written.", failures),
            (Gauge, "checkpoint_age_seconds", "Of the oldest unsaved change.", checkpoints.age()),
            (Gauge, "queued_rows", "Rows that wait to be learned.", counts[counters.QUEUED_ROWS]),
            (Gauge, "streams", "Streams held.", len(self._fleet.streams)),
            (Gauge, "max_streams", "The limit on streams.", self._settings.max_streams),
        ):
            yield kind(f"streamda_{name}", words, value)

        rejections = dict(zip(counters.CODES, self._counters.rejections, strict=True))
        pending = {name: self._fleet.rollouts.pending(name) for name in self._fleet.registry.plans}
        for kind, name, words, label, values in (
            (Gauge, "rollout_pending_streams", "Streams yet to switch.", "source", pending),
            (Counter, "rejected_messages", "Messages refused.", "code", rejections),
            (Counter, "tunings", "Tunings ended.", "outcome", dict(self._fleet.tunings.outcomes)),
            (Gauge, "build_info", "The version of streamda.", "version", {__version__: 1}),
        ):
            family = kind(f"streamda_{name}", words, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            yield family

        bounds = [*map(floatToGoString, counters.REPLY_BOUNDS), "+Inf"]
        yield Histogram(
            "streamda_reply_duration_seconds",
            "From reading a predict request to handing over its reply.",
            buckets=list(zip(bounds, accumulate(self._counters.replies), strict=True)),
            sum_value=counts[counters.REPLY_SECONDS],
        )

    def _of_processes(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for process, collector in self._processes.items():
            for family in collector.collect():
                blank = Metric(family.name, family.documentation, family.type)
                for sample in family.samples:
                    both = merged.setdefault(family.name, blank)
                    both.add_sample(sample.name, {"process": process}, sample.value)
        yield from merged.values()


def _family(name: str, kind: str, words: str, samples: Iterable[tuple[str, float | None]]) -> str:
    """Prometheus reads Python's "nan" and "inf" as well as its own."""
    name = f"streamda_{name}_total" if kind == "counter" else f"streamda_{name}"
    lines = [f"{name}{{{labels}}} {float(x)}\n" for labels, x in samples if x is not None]
    return f"# HELP {name} {words}\n# TYPE {name} {kind}\n" + "".join(lines)


def _source_labels(source: Source) -> str:
    return f'fingerprint="{source.fingerprint[:16]}",source="{_escaped(source.name)}"'


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
