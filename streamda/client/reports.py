"""The daemons' status replies as one report."""

from math import inf
from typing import Any

Record = dict[str, Any]

# While a fleet is being upgraded, its daemons of 0.1.0 say nothing of these.
_UNSAID: Record = {
    "source": "",
    "health": None,
    "confidence": None,
    "class_shares": {},
    "labels": 0,
    "to_review": 0,
    "accuracy_low": None,
    "accuracy_high": None,
}


def merged(replies: dict[str, Record], unreachable: dict[str, str]) -> Record:
    """`replies` are by endpoint. A stream's record is from the daemon that saw it last."""
    streams: dict[str, Record] = {}
    daemons: dict[str, Record] = {}
    for endpoint, reply in replies.items():
        daemon = reply["daemon"]
        daemons[endpoint] = {"sources": {}, "outputs": daemon.get("classes")} | daemon
        unsaid = _UNSAID | {"fingerprint": daemon.get("fingerprint")}
        for name, record in reply["streams"].items():
            if name not in streams or _age(record) < _age(streams[name]):
                streams[name] = unsaid | record | {"endpoint": endpoint}
    return {
        "streams": streams,
        "daemon": next(iter(daemons.values())),
        "daemons": daemons,
        "unreachable": unreachable,
    }


def _age(record: Record) -> float:
    return inf if record["last_seen_seconds"] is None else float(record["last_seen_seconds"])
