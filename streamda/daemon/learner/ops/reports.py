"""The ops that describe streams.

`status` and `history` run beside the learner's main thread, and read only what it replaces whole.
"""

import time
from typing import Any

from msgspec import Raw
from msgspec.structs import asdict

from streamda import __version__
from streamda.daemon.counters import ANSWERED, LAST_SEEN
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.stream import Stream
from streamda.daemon.registry import Source
from streamda.records.history import summarise
from streamda.wire.messages import encode, unknown_stream


def status(call: Call) -> Result:
    fleet, request, streams = call.fleet, call.request, _streams(call)
    registry = fleet.registry
    sources = {
        name: _source_fields(registry.target(name))
        | {
            "previous": plan.previous,
            "exceptions": {n: x for n, x in plan.exceptions.items() if n in call.names},
            "pending": fleet.pending(name),
        }
        for name, plan in registry.plans.items()
        if request.source in (None, name)
    }
    first = registry.target(next(iter(sources), request.source))  # This refuses an unknown name.
    daemon = _source_fields(streams[0].source if request.stream else first) | {
        "version": __version__,
        "role": call.role,
        "sources": sources,
        "tuning": fleet.tunings.words,
        "stale_after": fleet.settings.stale_after,
        "checkpoint_error": next(iter(fleet.saver.errors.copy().values()), None),
    }
    return Result({"streams": {x.name: _stream_json(call, x) for x in streams}, "daemon": daemon})


def history(call: Call) -> Result:
    (stream,) = _streams(call)
    entries = stream.journal.history(call.fleet.store.records)
    found = summarise(entries, stream.source.class_list.present)
    if call.role == "camera":  # A camera need not know who else has a key.
        found["events"] = [event | {"key": None} for event in found["events"]]
    return Result(found)


def report(call: Call) -> Result:
    """Keep what a sender says of the stream's camera, for status and metrics."""
    call.stream.reported = call.request.camera, time.time()
    return Result({})


def _streams(call: Call) -> list[Stream]:
    """Return the streams that the call may see, also those that wait to be opened."""
    found = (call.fleet.arriving.get(name) or call.fleet.streams.get(name) for name in call.names)
    if not (streams := list(filter(None, found))) and call.request.stream:
        raise unknown_stream(call.request.stream)
    return streams


def _stream_json(call: Call, stream: Stream) -> Raw:
    """Encode one stream's status at once, since a fleet's dictionaries would take far more room."""
    status, rows, source, error = stream.shown
    fields = asdict(status) | {
        "rows": rows,
        "source": source.name,
        "fingerprint": source.fingerprint,
        "last_seen_seconds": _age(stream.counts[LAST_SEEN]),
        "drift_age_seconds": _age(stream.progress.drifted_at),
        "event_times": stream.journal.times,
        "rows_answered": int(stream.counts[ANSWERED]),
        "rows_skipped": stream.rows_skipped,
        "error": error,
        "stand_in": stream.stand_in,
        "tuning": call.fleet.tunings.describe(stream),
        "camera": stream.camera,
    }
    if call.request.stream is None:
        del fields["decisions"]
    return Raw(encode(fields))


def _source_fields(source: Source) -> dict[str, Any]:
    return {
        "width": source.width,
        "classes": source.classes[: len(source.classes) - source.is_open],
        "outputs": source.classes,
        "label_classes": source.class_list.names,
        "renamed_classes": source.class_list.renamed(),
        "columns": source.columns,
        "extractor": source.extractor,
        "fingerprint": source.fingerprint,
    }


def _age(moment: float | None) -> float | None:
    return None if moment is None else max(time.time() - moment, 0)
