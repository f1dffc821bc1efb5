"""Prometheus metrics, built at each scrape from the streams' status records and the counters.

The text is written here, since prometheus_client takes ten times as long over a fleet's series.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

from prometheus_client import ProcessCollector

from streamda import __version__
from streamda.daemon import counters
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.gain import pooled

Samples = Iterable[tuple[str, float | None]]  # pairs of labels and a value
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
    "subspace_dims": ("The stream's axes that the last fit used.", _status("dims")),
    "subspace_max_dims": ("Axes that the eigengap rule certifies.", _status("max_dims")),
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
    "feed_foreign": ("1 while rows are foreign.", lambda stream: stream.status.feed == "foreign"),
    "camera_moved": (
        "1 while regions are off.",
        lambda x: bool(x.camera.moved) if x.camera else None,
    ),
    "stand_in": ("1 while this daemon answers in place of another.", attrgetter("stand_in")),
    "learning_frozen": ("1 while an operator has frozen the stream.", _status("frozen")),
}
LASTING_GAUGES: Series = {
    "labels": ("Labels held.", _status("labels")),
    "rows_to_review": ("Rows that were offered, and wait for a label.", _status("to_review")),
    "gain_ratio": ("Accuracy of the audited answers, less the source model's.", _status("gain")),
    "gain_low_ratio": ("The low end of the gain's 90% interval.", _status("gain_low")),
    "gain_high_ratio": ("The high end of the gain's 90% interval.", _status("gain_high")),
    "audit_labels": ("Labels on which the gain rests.", _status("audit_labels")),
    "audit_loss": ("1 while an audit keeps the source model serving.", _status("audit_loss")),
    "learning_stopped": ("1 after an error in learning.", lambda stream: stream.error is not None),
    "drift_acknowledged": (
        "1 from a reset until the camera next changes.",
        lambda x: 1 if x.status.drift_events and x.progress.drifted_at is None else None,
    ),
    "last_seen_timestamp_seconds": (
        "When the stream last sent rows.",
        lambda stream: stream.counts[counters.LAST_SEEN],
    ),
}
_PROCESSES = {
    'process="server"': ProcessCollector(pid=os.getppid, registry=None),
    'process="learner"': ProcessCollector(registry=None),
}


def scrape(fleet: Fleet) -> bytes:
    """Return all metrics. It runs in its own thread, so it reads only what is replaced whole."""
    return "".join([*_of_streams(fleet), *_of_daemon(fleet), *_of_processes()]).encode()


def _of_streams(fleet: Fleet) -> Iterator[str]:
    streams = [(f'stream="{_escaped(x.name)}"', x) for x in list(fleet.streams.values())]
    recently = time.time() - fleet.settings.stale_after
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
    yield _family("class_share_ratio", "gauge", "Recent answers of the commonest classes.", shares)
    sources = (
        (f'fingerprint="{x.source.fingerprint[:16]}",source="{_escaped(x.source.name)}",{label}', 1)
        for label, x in streams
    )
    yield _family("source_info", "gauge", "The stream's source model.", sources)


def _of_daemon(fleet: Fleet) -> Iterator[str]:
    shared, counts, failures = fleet.counters, fleet.counters.daemon, fleet.saver.failures
    audit = pooled({x.name: x.status.audit for x in list(fleet.streams.values()) if not x.stand_in})
    gain = audit.figures()
    for name, kind, words, value in (
        ("rows_answered", "counter", "Rows answered.", counts[counters.ALL_ANSWERED]),
        ("dropped_replies", "counter", "Replies not read.", counts[counters.DROPPED_REPLIES]),
        ("checkpoint_failures", "counter", "Checkpoints or records not written.", failures),
        ("checkpoint_age_seconds", "gauge", "The oldest change unsaved.", fleet.saver.age()),
        ("queued_rows", "gauge", "Rows that wait to be learned.", counts[counters.QUEUED_ROWS]),
        ("streams", "gauge", "Streams held.", len(fleet.streams)),
        ("max_streams", "gauge", "The limit on streams.", fleet.settings.max_streams),
        ("fleet_gain_ratio", "gauge", "The gain over this daemon's streams.", gain["gain"]),
        ("fleet_gain_low_ratio", "gauge", "The low end of its 90% interval.", gain["gain_low"]),
        ("fleet_gain_high_ratio", "gauge", "The high end of its 90% interval.", gain["gain_high"]),
        ("fleet_gain_rows", "gauge", "The rows that this gain stands for.", audit.rows),
        ("fleet_changed_rows", "gauge", "Those of them that adapting changed.", audit.changed),
    ):
        yield _family(name, kind, words, [("", value)])

    rejections = dict(zip(counters.CODES, shared.rejections, strict=True))
    pending = {name: fleet.rollouts.pending(name) for name in fleet.registry.plans}
    for name, kind, words, label, values in (
        ("rollout_pending_streams", "gauge", "Streams yet to switch.", "source", pending),
        ("rejected_messages", "counter", "Messages refused.", "code", rejections),
        ("tunings", "counter", "Tunings ended.", "outcome", dict(fleet.tunings.outcomes)),
        ("build_info", "gauge", "The version of streamda.", "version", {__version__: 1}),
    ):
        yield _family(name, kind, words, ((f'{label}="{_escaped(k)}"', values[k]) for k in values))

    name, totals = "reply_duration_seconds", list(accumulate(shared.replies))
    yield _family(name, "histogram", "From reading a predict to handing over its reply.", [])
    for bound, total in zip((*counters.REPLY_BOUNDS, "+Inf"), totals, strict=True):
        yield f'streamda_{name}_bucket{{le="{bound}"}} {total}\n'
    yield f"streamda_{name}_count {totals[-1]}\n"
    yield f"streamda_{name}_sum {counts[counters.REPLY_SECONDS]}\n"


def _of_processes() -> Iterator[str]:
    for families in zip(*(each.collect() for each in _PROCESSES.values()), strict=False):
        values = zip(_PROCESSES, (each.samples[0].value for each in families), strict=True)
        yield _family(families[0].name, families[0].type, families[0].documentation, values, "")


def _family(name: str, kind: str, words: str, samples: Samples, prefix: str = "streamda_") -> str:
    """Return one metric's lines. Prometheus accepts Python's "nan" and "inf"."""
    name = f"{prefix}{name}_total" if kind == "counter" else f"{prefix}{name}"
    lines = [
        f"{name}{{{labels}}} {float(value)}\n" if labels else f"{name} {float(value)}\n"
        for labels, value in samples
        if value is not None
    ]
    return f"# HELP {name} {words}\n# TYPE {name} {kind}\n" + "".join(lines)


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
