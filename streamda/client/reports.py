"""The daemons' status replies as one report."""

from math import inf
from typing import Any

from streamda.wire.routing import rank

Record = dict[str, Any]


def merged(replies: dict[str, Record], unreachable: dict[str, str]) -> Record:
    """`replies` are by endpoint. A stream's record is from the daemon that saw it last."""
    streams: dict[str, Record] = {}
    daemons: dict[str, Record] = {}
    for endpoint, reply in replies.items():
        daemons[endpoint] = reply["daemon"]
        for name, record in reply["streams"].items():
            if name not in streams or _age(record) < _age(streams[name]):
                home_is_down = (
                    unreachable and rank([*replies, *unreachable], name)[0] in unreachable
                )
                away = record.get("stand_in") or home_is_down
                streams[name] = record | {"endpoint": endpoint, "stand_in": bool(away)}
    return {
        "streams": streams,
        "daemon": next(iter(daemons.values())),
        "daemons": daemons,
        "unreachable": unreachable,
    }


def check_release(report: Record) -> None:
    """Raises for a daemon whose status lacks what the commands and the page need."""
    for endpoint, daemon in report["daemons"].items():
        if "sources" not in daemon:
            raise ValueError(f"the daemon at {endpoint} runs streamda 0.1.0: upgrade it first")


def _age(record: Record) -> float:
    return inf if record["last_seen_seconds"] is None else float(record["last_seen_seconds"])
