"""Serves /metrics, which is built at each scrape from statuses and counters, and the two probes.

The text is written here, since prometheus_client takes ten times as long over a fleet's series.
"""

import gzip
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from itertools import accumulate
from operator import attrgetter

from flask import Flask, Response, request
from prometheus_client import ProcessCollector
from waitress.server import create_server

from streamda import __version__
from streamda.daemon import counters, logs
from streamda.daemon.access import listen
from streamda.daemon.counters import LAST_SEEN, RECEIVED, UNKNOWN, Counters
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.gain import pooled

# Each metric has its help text, and either a function or an attribute of a stream for its value.
Metrics = dict[str, tuple[str, str | Callable[[Stream], float | None]]]

LASTING: Metrics = {
    "rows_total": ("Rows received.", lambda stream: stream.counts[RECEIVED]),
    "rows_learned_total": ("Rows learned from.", "status.rows_learned"),
    "rows_sampled_out_total": ("Near-copies and other unneeded rows.", "status.rows_sampled_out"),
    "rows_skipped_total": ("Rows that learning had to pass over.", "rows_skipped"),
    "unknown_rows_total": ("Rows answered with unknown.", lambda stream: stream.counts[UNKNOWN]),
    "alignment_refreshes_total": ("Refreshes of the alignment.", "status.refreshes"),
    "fallbacks_total": ("Returns to the source model on signs of harm.", "status.fallbacks"),
    "drift_events_total": ("Changes of the camera, not of its class mix.", "status.drift_events"),
    "drift_acknowledged": ("1 from a reset until the camera next changes.", "drift_acknowledged"),
    "labels": ("Labels held.", "status.labels"),
    "rows_to_review": ("Rows that were offered, and wait for a label.", "status.to_review"),
    "gain_ratio": ("Accuracy of the audited answers, less the source model's.", "status.gain"),
    "gain_low_ratio": ("The low end of the gain's 90% interval.", "status.gain_low"),
    "gain_high_ratio": ("The high end of the gain's 90% interval.", "status.gain_high"),
    "audit_labels": ("Labels on which the gain rests.", "status.audit_labels"),
    "audit_loss": ("1 while an audit keeps the source model serving.", "status.audit_loss"),
    "learning_stopped": ("1 after an error in learning.", lambda stream: bool(stream.error)),
    "last_seen_timestamp_seconds": ("When rows last came.", lambda x: x.counts[LAST_SEEN]),
}
# These describe a live stream, so they vanish when it falls silent.
LIVE: Metrics = {
    "health": ("Ranks cameras, from 0 to 1; it is not accuracy.", "status.health"),
    "confidence_ratio": ("Mean confidence of recent answers.", "status.confidence"),
    "subspace_dims": ("The stream's axes that the last fit used.", "status.dims"),
    "subspace_max_dims": ("Axes that the eigengap rule permits.", "status.max_dims"),
    "subspace_angle_radians": ("Angle between source and stream subspaces.", "status.angle"),
    "tdas": ("Closeness to the source once aligned; 1 is as held-out source.", "status.tdas"),
    "tdas_unaligned": ("Closeness to the source before alignment.", "status.tdas_unaligned"),
    "hdh_ratio": ("How well source and stream are told apart; 0.5 is alike.", "status.hdh"),
    "drift_score": ("Evidence that the camera changed; 1 is the alarm.", "status.drift_score"),
    "class_mix_shift": ("How far the class mix has moved, from 0 to 1.", "status.mix_shift"),
    "model_version": ("Version of the serving model; 0 is the source model.", "status.version"),
    "agreement_ratio": ("Agreement of the adapted and source models.", "status.agreement"),
    "accuracy_ratio": ("Accuracy on labelled rows drawn at random.", "status.accuracy"),
    "accuracy_low_ratio": ("The low end of the accuracy's 90% interval.", "status.accuracy_low"),
    "accuracy_high_ratio": ("The high end of the accuracy's 90% interval.", "status.accuracy_high"),
    "frozen_accuracy_ratio": ("The source model's accuracy.", "status.frozen_accuracy"),
    "adapted_accuracy_ratio": ("The adapted model's accuracy.", "status.adapted_accuracy"),
    "feed_stuck": ("1 while rows repeat exactly.", lambda stream: stream.status.feed == "stuck"),
    "feed_blind": ("1 while rows show nothing.", lambda stream: stream.status.feed == "blind"),
    "feed_foreign": ("1 while rows are foreign.", lambda stream: stream.status.feed == "foreign"),
    "camera_moved": (
        "1 if the camera moved.",
        lambda x: bool(x.camera.moved) if x.camera else None,
    ),
    "stand_in": ("1 while this daemon answers in place of another.", "stand_in"),
    "learning_frozen": ("1 while an operator has frozen the stream.", "status.frozen"),
}
_PROCESSES = {
    'process="server"': ProcessCollector(pid=os.getppid, registry=None),
    'process="learner"': ProcessCollector(registry=None),
}
HUNG_SECONDS = 60


def scrape(fleet: Fleet) -> bytes:
    """Return all metrics. It runs in its own thread, so it reads only what is replaced whole."""
    streams, since = list(fleet.streams.values()), time.time() - fleet.settings.stale_after
    return b"".join([*_of_streams(streams, since), *_of_daemon(fleet, streams), *_of_processes()])


def _of_streams(streams: list[Stream], recently: float) -> Iterator[bytes]:
    every = {_label("stream", stream.name): stream for stream in streams}
    live = {label: x for label, x in every.items() if x.counts[LAST_SEEN] >= recently}
    for metrics, members in (LASTING, every), (LIVE, live):
        for name, (words, value) in metrics.items():
            read = attrgetter(value) if isinstance(value, str) else value
            yield _family(name, words, zip(members, map(read, members.values()), strict=True))
    serving = ((f'serving="{x.status.serving}",{label}', 1) for label, x in live.items())
    yield _family("model_info", "Which model serves.", serving)
    shares = (
        (f"{_label('class', name)},{label}", share)
        for label, stream in live.items()
        for name, share in stream.status.class_shares.items()
    )
    yield _family("class_share_ratio", "Recent answers of the commonest classes.", shares)
    sources = (
        (f'fingerprint="{x.source.fingerprint[:16]}",{_label("source", x.source.name)},{label}', 1)
        for label, x in every.items()
    )
    yield _family("source_info", "The stream's source model.", sources)


def _of_daemon(fleet: Fleet, streams: list[Stream]) -> Iterator[bytes]:
    audit = pooled({each.name: each.status.audit for each in streams if not each.stand_in})
    counts, gain = fleet.counters.daemon, audit.figures()
    for name, words, value in (
        ("rows_answered_total", "Rows answered.", counts[counters.ALL_ANSWERED]),
        ("dropped_replies_total", "Replies that were not read.", counts[counters.DROPPED_REPLIES]),
        ("checkpoint_failures_total", "Checkpoints or records not written.", fleet.saver.failures),
        ("checkpoint_age_seconds", "The age of the oldest unsaved change.", fleet.saver.age()),
        ("queued_rows", "Rows that wait to be learned.", counts[counters.QUEUED_ROWS]),
        ("streams", "Streams held.", len(streams)),
        ("max_streams", "The limit on streams.", fleet.settings.max_streams),
        ("fleet_gain_ratio", "The gain over this daemon's streams.", gain["gain"]),
        ("fleet_gain_low_ratio", "The low end of that gain's 90% interval.", gain["gain_low"]),
        ("fleet_gain_high_ratio", "The high end of that gain's 90% interval.", gain["gain_high"]),
        ("fleet_gain_rows", "The rows that this gain stands for.", audit.rows),
        ("fleet_changed_rows", "Those of the rows that adapting changed.", audit.changed),
    ):
        yield _family(name, words, [("", value)])

    rejections = dict(zip(counters.CODES, fleet.counters.rejections, strict=True))
    pending = {name: fleet.pending(name) for name in fleet.registry.plans}
    for name, words, label, values in (
        ("rollout_pending_streams", "Streams that have yet to switch.", "source", pending),
        ("rejected_messages_total", "Messages refused.", "code", rejections),
        ("tunings_total", "Tunings ended.", "outcome", dict(fleet.tunings.outcomes)),
        ("build_info", "The version of streamda.", "version", {__version__: 1}),
    ):
        yield _family(name, words, ((_label(label, key), values[key]) for key in values))

    name, totals = "reply_duration_seconds", list(accumulate(fleet.counters.replies))
    yield _family(name, "From reading a predict to handing over its reply.", [], "histogram")
    for bound, total in zip((*counters.REPLY_BOUNDS, "+Inf"), totals, strict=True):
        yield f'streamda_{name}_bucket{{le="{bound}"}} {total}\n'.encode()
    yield f"streamda_{name}_count {totals[-1]}\n".encode()
    yield f"streamda_{name}_sum {counts[counters.REPLY_SECONDS]}\n".encode()


def _of_processes() -> Iterator[bytes]:
    for families in zip(*(each.collect() for each in _PROCESSES.values()), strict=False):
        values = zip(_PROCESSES, (each.samples[0].value for each in families), strict=True)
        yield _family(families[0].samples[0].name, families[0].documentation, values)


def _family(
    name: str, words: str, samples: Iterable[tuple[str, float | None]], kind: str = "gauge"
) -> bytes:
    """Return one metric's lines from labels and values. Prometheus accepts "nan" and "inf"."""
    name = name if name.startswith("process_") else f"streamda_{name}"
    kind = "counter" if name.endswith("_total") else kind
    lines = [
        f"{name}{{{labels}}} {float(value)}\n" if labels else f"{name} {float(value)}\n"
        for labels, value in samples
        if value is not None
    ]
    return "".join([f"# HELP {name} {words}\n# TYPE {name} {kind}\n", *lines]).encode()


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


def serve_metrics(address: tuple[str, int], scrape: Callable[[], bytes], shared: Counters) -> str:
    """Serve from other threads until the process ends, and return the URL of the metrics."""
    app = Flask(__name__, static_folder=None)

    @app.get("/metrics")
    def metrics() -> Response:
        try:
            body = scrape()
        except Exception as error:
            logs.error("scrape failed", error)
            return Response(status=HTTPStatus.INTERNAL_SERVER_ERROR)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        if request.accept_encodings["gzip"]:  # the default level takes longer than the scrape
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        return Response(body, headers=headers)

    @app.get("/<any(healthz, readyz):name>")
    def probe(name: str) -> Response:
        """Fail once either process has hung. At a start or a stop, only /healthz passes."""
        heartbeats = counters.SERVER_HEARTBEAT, counters.LEARNER_HEARTBEAT
        silence = max(map(shared.seconds_since, heartbeats))
        passes = silence < HUNG_SECONDS if shared.daemon[counters.SERVING] else name == "healthz"
        status = HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE
        return Response(f"{status.phrase}\n", status, mimetype="text/plain")

    listener, place = listen(address, "metrics", "--metrics")
    server = create_server(app, sockets=[listener], channel_timeout=10)
    threading.Thread(target=server.run, name="web", daemon=True).start()
    return f"http://{place}/metrics"
