"""The calls of a client that ask for labels, give them and list them."""

import heapq
from collections.abc import Mapping
from itertools import islice
from math import inf
from operator import index
from typing import Any
from uuid import uuid4

import numpy as np

from streamda.client.classes import Classes
from streamda.client.packing import pack_answers
from streamda.client.records import (
    AuditItem,
    GivenLabel,
    KeptPicture,
    LabelledRows,
    LabelResult,
    ReviewItem,
)
from streamda.client.reports import audits
from streamda.client.session import new_request
from streamda.gain import audit_order, next_audit
from streamda.wire.messages import Label, Message, check_stream_name
from streamda.wire.routing import rank

FLEET_REVIEW_STREAMS = 64  # the least healthy, whose rows a review of the fleet compares


class Labelling(Classes):
    def review(self, stream: str | None = None, n: int = 20) -> list[ReviewItem]:
        """Up to n rows that are most worth a label. They are kept until they are answered.

        Without a stream, they come from the least healthy streams of the daemons that answer.
        """
        n = _row_count(n)
        if stream is not None:
            return self._offers(stream, n)
        health = {
            name: inf if record["health"] is None else record["health"]
            for name, record in self._open_to_labels().items()
            if record["feed"] == "ok"
        }
        worst = sorted(health, key=health.__getitem__)[:FLEET_REVIEW_STREAMS]
        # One request a stream, so that a daemon learns in between.
        offers = [self._offers(name, n, keep=False) for name in worst]
        order = [x.stream for x in islice(heapq.merge(*offers, key=lambda x: -x.worth), n)]
        kept = {name: iter(self._offers(name, order.count(name))) for name in set(order)}
        return [item for name in order for item in islice(kept[name], 1)]

    def audit(self, stream: str | None = None, n: int = 20) -> list[AuditItem]:
        """Up to n rows, drawn at random among those whose answer adapting has changed.

        Their labels measure the gain that `status` shows. Without a stream, they come from the
        whole fleet, and any first part of the list is a fair sample. Unanswered rows come again.
        """
        n = _row_count(n)
        if stream is not None:
            return self._drawn(stream, n)
        records = self._open_to_labels()
        cameras = audits(records)
        left, number = {name: records[name]["to_audit"] for name in cameras}, next_audit(cameras)
        order = list(islice(audit_order(cameras, left), n))
        drawn = {name: iter(self._drawn(name, order.count(name), number)) for name in set(order)}
        return [item for name in order for item in islice(drawn[name], 1)]

    def label(self, stream: str, answers: Mapping[Any, Label | None]) -> LabelResult:
        """Label rows by their refs or ids; None withdraws. It returns once they are on disk."""
        request = new_request("label", check_stream_name(stream))
        return self._tell(list(pack_answers(request, answers)))

    def label_unless_changed(
        self, stream: str, answers: Mapping[str, Any], seen: Mapping[str, list[Any]]
    ) -> dict[str, Any]:
        """Label rows by their ids, unless a row has a label that is not among those `seen` on it.

        It returns the fields of the daemon's reply, which lists such labels as `clashes`.
        """
        return self._ask_holder("label", stream, answers=answers, seen=seen).header

    def teach(self, stream: str, rows: Any, labels: Any, refs: Any = None) -> LabelResult:
        """Give labelled rows that are not traffic. It returns once they are on disk."""
        return self._tell(self._pack("teach", stream, rows, labels, refs))

    def labelled(self, stream: str, *, set_aside: bool = True) -> LabelledRows:
        """Every label that suits the stream's extractor, with its row and its ref."""
        header, payload, _ = self._ask_holder("labelled", stream, set_aside=set_aside)
        rows = np.frombuffer(payload, "<f4").reshape(header["shape"]).astype(np.float32)
        return LabelledRows(rows, header["labels"], header["refs"])

    def labels(self, stream: str) -> list[GivenLabel]:
        """Every label in the stream's record, oldest first, with when and how it was given."""
        listed = self._ask_holder("labels", stream).header["labels"]
        return [GivenLabel(stream, *(each[x] for x in GivenLabel._fields[1:])) for each in listed]

    def refs(self, stream: str) -> list[str]:
        """Every ref that can still take a label, apart from rows that overload keeps waiting."""
        return list(self._ask_holder("refs", stream).header["refs"])

    def kept(self, stream: str, *, withdrawn: bool = False) -> list[KeptPicture]:
        """The record's rows that have a label or can take one, and if asked, old withdrawals."""
        header = self._ask_holder("kept", stream).header
        rows = header["rows"] + header["withdrawn"] * withdrawn
        return [KeptPicture(*(row[field] for field in KeptPicture._fields)) for row in rows]

    def embed(self, stream: str, rows: Any, keys: list[str], extractor: str) -> None:
        """Give kept rows the vectors that the stream's present extractor has for their pictures."""
        for message in self._pack("embed", stream, rows, refs=keys, extractor=extractor):
            self._at_holder(message)

    def _open_to_labels(self) -> dict[str, Any]:
        """The status of each stream that can take labels now."""
        report = self.status()
        return {
            name: record
            for name, record in report["streams"].items()
            if not record["error"] and rank(self.endpoints, name)[0] not in report["unreachable"]
        }

    def _offers(self, stream: str, n: int, keep: bool = True) -> list[ReviewItem]:
        items = self._ask_holder("review", stream, n=n, keep=keep).header["items"]
        fields = ReviewItem._fields[1:]
        items = [{"id": item["ref"]} | item for item in items]  # 0.2.0 gives no id
        return [ReviewItem(stream, *(item[field] for field in fields)) for item in items]

    def _drawn(self, stream: str, n: int, number: int = 0) -> list[AuditItem]:
        items = self._ask_holder("audit", stream, n=n, number=number).header["items"]
        return [AuditItem(stream, x["ref"], x["id"], tuple(x["choices"])) for x in items]

    def _tell(self, messages: list[Message]) -> LabelResult:
        """The daemon holds all parts of one call back until the last, and takes all or none."""
        call = uuid4().hex
        for part, (request, _) in enumerate(messages):
            request.client, request.part, request.more = call, part, part + 1 < len(messages)
        replies = [self._at_holder(message).header for message in messages]
        return LabelResult(
            accepted=sum(reply["accepted"] for reply in replies),
            unknown_refs=[ref for reply in replies for ref in reply["unknown_refs"]],
            unknown_classes=sorted({x for reply in replies for x in reply["unknown_classes"]}),
            changed=max(reply["changed"] for reply in replies),
        )


def _row_count(n: int) -> int:
    if (n := index(n)) < 0:
        raise ValueError(f"n is {n}; ask for a number of rows")
    return n
