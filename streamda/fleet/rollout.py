"""Hands a new source model to running daemons, or takes them back to the one before."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.client.transfers import upload
from streamda.files.table import listing
from streamda.fleet.sources import one_source, plans_of, source_choices, streams_of, whole_fleet
from streamda.jobs import Progress
from streamda.model.source import SourceModel
from streamda.wire.messages import MAX_MODEL_BYTES, check_file_size

LOOK_SECONDS = 0.5
SHOWN = 10  # streams, of those that lose most


class Rollout:
    """A rollout that every daemon has checked, and none has begun. Without a `file`, it goes back.

    `scores` holds the labels and each model's right answers, for the streams that lose most and
    then "in all". It is empty where no label can score the model.
    """

    def __init__(
        self,
        client: Client,
        file: Path | None,
        source: str | None = None,
        streams: Sequence[str] = (),
    ) -> None:
        if file and file.is_file():
            check_file_size(file.stat().st_size, MAX_MODEL_BYTES)
        self._new = SourceModel.load(file) if file else None
        self._client, self._content = client, file.read_bytes() if file else b""
        report = whole_fleet(client)
        self._source = _source(report, streams, source, file)
        client.classes(self._source)  # which gives every daemon the changes of the others
        self._plans = list(plans_of(report, self._source).values())
        self._request: Record = {"source": self._source, "streams": list(streams) or None}
        if file is None:
            self._request["fingerprint"] = earlier_model(self._plans, streams)
        self._trials = [self._send(each, dry_run=True) for each in client.endpoints]
        self._without_rows = sum(each["without_rows"] for each in self._trials)
        self._old_classes, self._new_classes = self._trials[0]["classes"]
        self.scores = _scores(self._trials)

    def changes(self) -> Iterator[str]:
        """A sentence for each thing that the rollout would change."""
        streams = sum(each["streams"] for each in self._trials)
        yield f"{streams:,} stream{'s' * (streams != 1)} will switch."
        if added := [name for name in self._new_classes if name not in self._old_classes]:
            yield f"Classes added: {listing(added)}."
        if removed := [name for name in self._old_classes if name not in self._new_classes]:
            yield f"Classes removed: {listing(removed)}. Their labels are kept."
        if self._without_rows and (self._new is None or self._new.backbone):
            yield "The extractor changes. `watch` follows that by itself; other senders must too."

    def doubts(self) -> Iterator[str]:
        """A sentence for each reason to think that the rollout would do harm."""
        new = self._new
        if self.scores and (total := self.scores[-1][1])["new"] < total["old"]:
            yield "The model scores worse on the cameras' labels than the one that serves them."
        if new is None:
            return
        if self._without_rows and not new.backbone:
            yield (
                "The model is for another extractor or width, so it takes over no rows or labels "
                f"of {self._without_rows:,} stream(s), and their cameras must send its vectors "
                "from now on."
            )
        before, after = set(self._old_classes), set(self._new_classes)
        if {*map(str, before)} & {*map(str, after)} and not before & after:
            yield (
                "One model's classes are numbers and the other's are text, so the cameras' labels "
                "would not be used, and answers would change their type."
            )
        replaced = {plan["fingerprint"] for plan in self._plans} - {new.fingerprint}
        found = new.refit_verdict
        if found is None and self._without_rows and new.backbone:
            yield "The model is unproven: labels cannot score another backbone, except in `refit`."
        if not replaced or (found is None and new.first_sample is None):  # served, or not a refit
            return
        if found is None:
            yield "The model is unproven: streamda 0.2.0 refitted it, and saved no verdict."
        elif found.verdict != "better":
            yield f"The model is {found.verdict}: {found.reason}."
        elif replaced != {found.against}:
            yield "The model is unproven: it was compared with a model that is not being served."

    def carry_out(
        self, progress: Progress, crops: Path | None = None, backbone: str | None = None
    ) -> None:
        """Start it on every daemon and wait for all streams. It is safe to repeat.

        With `crops`, labelled pictures are embedded again if the extractor has changed. `backbone`
        names the file of that extractor, where the model does not carry it.
        """
        try:
            for endpoint in self._client.endpoints:
                self._send(endpoint)
            with progress.counting("Switching streams", left := self._pending()) as advance:
                while left:
                    time.sleep(LOOK_SECONDS)
                    advance(left - (left := self._pending()))
            progress.say(*self._embed_labels(crops, backbone))
        except (ValueError, TimeoutError) as error:
            raise ValueError(f"{error}. Repeat the rollout to finish it") from None

    def _send(self, endpoint: str, **fields: Any) -> Record:
        ask = partial(self._client.ask, endpoint, "rollout", **self._request, **fields)
        return upload(ask, self._content)

    def _pending(self) -> int:
        daemons = {at: self._client.ask(at, "status")[0]["daemon"] for at in self._client.endpoints}
        return sum(x["pending"] for x in plans_of({"daemons": daemons}, self._source).values())

    def _embed_labels(self, crops: Path | None, backbone: str | None) -> Iterator[str]:
        client, streams = self._client, streams_of(self._client.status(), self._source)
        waiting = {
            name: n for name, each in streams.items() if (n := each.get("labels_unembedded"))
        }
        if waiting and crops:
            from streamda.cameras.following import Served, embed_again, served_for

            served, missing = dict[str, Served](), {}
            for name in waiting:
                own = served[name] = served_for(client, name, served.values(), backbone)
                missing[name] = embed_again(client, name, client.kept(name), own.backbone, crops)
            embedded = sum(waiting.values()) - sum(map(len, missing.values()))
            yield f"Embedded the pictures of {embedded:,} label(s)."
            yield from without_picture(missing)
        elif waiting:
            yield (
                f"{sum(waiting.values()):,} label(s) are kept, and wait for their pictures to be "
                "embedded again. `watch` does that by itself; without it, pass --pictures."
            )


def earlier_model(plans: Sequence[Record], streams: Sequence[str] = ()) -> str:
    """Streams or daemons that went first return to the others' model. Else all go back a step."""
    for plan in plans:
        ahead = {name for name, model in plan["exceptions"].items() if model != plan["previous"]}
        if ahead.intersection(streams or ahead):
            return str(plan["fingerprint"])
    if not (previous := [str(plan["previous"]) for plan in plans if plan["previous"]]):
        raise ValueError("there is no rollout to undo")
    return max(previous, key=lambda model: any(plan["fingerprint"] == model for plan in plans))


def without_picture(missing: Mapping[str, list[str]]) -> Iterator[str]:
    """A sentence for each camera that has labels without a picture, from the refs of those."""
    for name, refs in missing.items():
        if refs:
            yield (
                f"{name}: {len(refs):,} label(s) have no readable picture, such as {refs[0]}. They "
                "are kept, but a new backbone cannot use them."
            )


def _source(
    report: Record, streams: Sequence[str], named: str | None, file: Path | None
) -> str | None:
    """The source that is named. The streams, or else the file's name, may also tell which."""
    if unknown := [name for name in streams if name not in report["streams"]]:
        raise ValueError(f"there is no stream called {unknown[0]!r}; `streamda status` lists them")
    names = {report["streams"][name]["source"] for name in streams} | ({named} if named else set())
    return one_source(report, names or {file.stem if file else ""} & {*source_choices(report)})


def _scores(trials: list[Record]) -> list[tuple[str, Record]]:
    scores = [(name, x) for each in trials for name, x in each["scores"].items() if x["labels"]]
    total = {key: sum(each[key] for _, each in scores) for key in ("labels", "old", "new")}
    worst = sorted(scores, key=lambda each: each[1]["new"] - each[1]["old"])[:SHOWN]
    return [*worst, ("in all", total)] if scores else []
