"""Prometheus metrics, built at each scrape from the streams' status records and the tally."""

import os
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import accumulate
from operator import attrgetter

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamda.daemon import counters as tally
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.stream import Pupil
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.settings import Settings

Series = dict[str, tuple[str, Callable[[Pupil], float | None]]]


def _status(field: str) -> Callable[[Pupil], float | None]:
    return attrgetter(f"status.{field}")


STREAM_COUNTERS: Series = {
    "rows": ("Rows received.", lambda pupil: pupil.counts[tally.RECEIVED]),
    "rows_learned": ("Rows learned from.", _status("rows_learned")),
    "rows_skipped": ("Rows that learning had to pass over.", lambda pupil: pupil.rows_skipped),
    "unknown_rows": ("Rows answered with unknown.", lambda pupil: pupil.counts[tally.UNKNOWN]),
    "alignment_refreshes": ("Refreshes of the alignment.", _status("refreshes")),
    "fallbacks": ("Returns to the source model on signs of harm.", _status("fallbacks")),
    "drift_events": ("Changes of the camera, not of its class mix.", _status("drift_events")),
}
# These describe a live stream, so they vanish when it falls silent.
STREAM_GAUGES: Series = {
    "subspace_dims": ("Size of the aligned subspace.", _status("dims")),
    "subspace_max_dims": ("Largest size that the eigengap rule permits.", _status("max_dims")),
    "subspace_angle_radians": ("Angle between source and stream subspaces.", _status("angle")),
    "tdas": ("Closeness to the source once aligned; 1 is as held-out source.", _status("tdas")),
    "tdas_unaligned": ("Closeness to the source before alignment.", _status("tdas_unaligned")),
    "hdh_ratio": ("How well source and stream are told apart; 0.5 is alike.", _status("hdh")),
    "drift_score": ("Evidence that the camera changed; 1 is the alarm.", _status("drift_score")),
    "class_mix_shift": ("How far the class mix has moved, 0 to 1.", _status("mix_shift")),
    "model_version": ("Version of the serving model; 0 is the source.", _status("version")),
    "agreement_ratio": ("Agreement of the adapted and frozen models.", _status("agreement")),
    "accuracy_ratio": ("Accuracy on recent labelled rows.", _status("accuracy")),
    "frozen_accuracy_ratio": ("The source model's on the same rows.", _status("frozen_accuracy")),
    "feed_stuck": ("1 while rows repeat.", lambda pupil: pupil.status.feed == "stuck"),
    "feed_foreign": ("1 while far from the source.", lambda pupil: pupil.status.feed == "foreign"),
    "learning_frozen": ("1 while an operator has frozen the stream.", _status("frozen")),
}
LASTING_GAUGES: Series = {
    "learning_stopped": ("1 after an error in learning.", lambda pupil: pupil.error is not None),
    "last_seen_timestamp_seconds": (
        "When the stream last sent rows.",
        lambda pupil: pupil.counts[tally.LAST_SEEN],
    ),
}


class Metrics(Collector):
    """Runs in a scrape's thread, so it only reads, and only what is replaced whole."""

    def __init__(
        self,
        pupils: dict[str, Pupil],
        counts: tally.Tally,
        checkpoints: Checkpoints,
        tunings: Tunings,
        settings: Settings,
    ) -> None:
        self._pupils, self._tally, self._settings = pupils, counts, settings
        self._checkpoints, self._tunings = checkpoints, tunings
        self._version = version("streamda")
        self._processes = {
            "server": ProcessCollector(pid=os.getppid, registry=None),
            "learner": ProcessCollector(registry=None),
        }

    def collect(self) -> Iterator[Metric]:
        yield from self._of_streams()
        yield from self._of_daemon()
        yield from self._of_processes()

    def _of_streams(self) -> Iterator[Metric]:
        pupils = list(self._pupils.values())
        recently = time.time() - self._settings.stale_after
        live = [pupil for pupil in pupils if pupil.counts[tally.LAST_SEEN] >= recently]
        for kind, series, members in (
            (Counter, STREAM_COUNTERS, pupils),
            (Gauge, LASTING_GAUGES, pupils),
            (Gauge, STREAM_GAUGES, live),
        ):
            for name, (words, read) in series.items():
                family = kind(f"streamda_{name}", words, labels=["stream"])
                for pupil in members:
                    if (value := read(pupil)) is not None:
                        family.add_metric([pupil.name], value)
                yield family
        serving = Gauge("streamda_model_info", "Which model serves.", labels=["stream", "serving"])
        for pupil in live:
            serving.add_metric([pupil.name, pupil.status.serving], 1)
        yield serving

    def _of_daemon(self) -> Iterator[Metric]:
        counts, checkpoints = self._tally.daemon, self._checkpoints
        for kind, name, words, value in (
            (Counter, "rows_answered", "Rows answered.", counts[tally.ALL_ANSWERED]),
            (
                Counter,
                "dropped_replies",
                "Replies that nobody read.",
                counts[tally.DROPPED_REPLIES],
            ),
            (Counter, "checkpoint_failures", "Checkpoints not written.", checkpoints.failures),
            (Gauge, "checkpoint_age_seconds", "Of the oldest unsaved change.", checkpoints.age()),
            (Gauge, "queued_rows", "Rows that wait to be learned.", counts[tally.QUEUED_ROWS]),
            (Gauge, "streams", "Streams held.", len(self._pupils)),
            (Gauge, "max_streams", "The limit on streams.", self._settings.max_streams),
        ):
            yield kind(f"streamda_{name}", words, value)

        rejections = dict(zip(tally.CODES, self._tally.rejections, strict=True))
        for kind, name, words, label, values in (
            (Counter, "rejected_messages", "Messages refused.", "code", rejections),
            (Counter, "tunings", "Tunings ended.", "outcome", dict(self._tunings.outcomes)),
            (Gauge, "build_info", "The version of streamda.", "version", {self._version: 1}),
        ):
            family = kind(f"streamda_{name}", words, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            yield family

        bounds = [*map(floatToGoString, tally.REPLY_BOUNDS), "+Inf"]
        yield Histogram(
            "streamda_reply_duration_seconds",
            "From reading a predict request to handing over its reply.",
            buckets=list(zip(bounds, accumulate(self._tally.replies), strict=True)),
            sum_value=counts[tally.REPLY_SECONDS],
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
