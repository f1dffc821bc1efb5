"""Hands a new source model to running daemons, or takes them back to the one before."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.client.transfers import upload
from streamda.files.table import listing
from streamda.fleet.sources import one_source, plans_of, source_choices, streams_of
from streamda.jobs import Progress
from streamda.model.source import SourceModel
from streamda.wire.messages import MAX_MODEL_BYTES, check_file_size

LOOK_SECONDS = 0.5
SHOWN = 10  # streams, of those that lose most


class Rollout:
    """A rollout that every daemon has checked and none has begun. With no `file`, it goes back."""

    def __init__(
        self, client: Client, file: Path | None, source: str | None, streams: Sequence[str] = ()
    ) -> None:
        if file and file.is_file():
            check_file_size(file.stat().st_size, MAX_MODEL_BYTES)
        self._new = SourceModel.load(file) if file else None
        self._client, self._content = client, file.read_bytes() if file else b""
        report = client.complete_status()
        self._source = _source(report, streams, source, file)
        client.classes(self._source)  # which gives every daemon the changes of the others
        self._plans = list(plans_of(report, self._source).values())
        self._request: Record = {"source": self._source, "streams": list(streams) or None}
        if file is None:
            self._request["fingerprint"] = earlier_model(self._plans, streams)
        trials = self._send(dry_run=True)
        self._streams = sum(each["streams"] for each in trials)
        self._without_rows = sum(each["without_rows"] for each in trials)
        self._old_classes, self._new_classes = trials[0]["classes"]
        self._scores = {name: x for each in trials for name, x in each["scores"].items()}

    def changes(self) -> Iterator[str]:
        """Yield a sentence for each thing that the rollout would change."""
        yield f"{self._streams:,} stream{'s' * (self._streams != 1)} will switch."
        if added := [name for name in self._new_classes if name not in self._old_classes]:
            yield f"Classes added: {listing(added)}."
        if removed := [name for name in self._old_classes if name not in self._new_classes]:
            yield f"Classes removed: {listing(removed)}. Their labels are kept."
        if self._without_rows and (self._new is None or self._new.backbone):
            yield (
                "The backbone changes, so the cameras must send its vectors. `watch` follows it, "
                "and embeds the labelled crops again; otherwise `rollout --pictures DIR` does."
            )

    def comparison(self) -> Iterator[str]:
        """Yield both models' accuracy for the streams that lose most, and then for all."""
        if not (scores := [(name, x) for name, x in self._scores.items() if x["labels"]]):
            return
        yield "Before adaptation, on the cameras' labels (which flatter a model fitted on them):"
        total = {key: sum(x[key] for _, x in scores) for key in ("labels", "old", "new")}
        worst = sorted(scores, key=lambda each: each[1]["new"] - each[1]["old"])[:SHOWN]
        for name, each in [*worst, ("in all", total)]:
            served, other = (each[side] / each["labels"] for side in ("old", "new"))
            both = f"in use {served:4.0%}  {'new' if self._new else 'earlier'} {other:4.0%}"
            yield f"  {both}  {each['labels']:6,} labels  {name}"

    def doubts(self) -> Iterator[str]:
        """Yield a sentence for each reason to think that the rollout would do harm."""
        if sum(each["new"] - each["old"] for each in self._scores.values()) < 0:
            which = "new" if self._new else "earlier"
            yield f"The {which} model scores worse on the cameras' labels than the one in use."
        if (new := self._new) is None:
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
        if not (replaced := {plan["fingerprint"] for plan in self._plans} - {new.fingerprint}):
            return
        if (found := new.refit_verdict) and found.verdict != "better":
            yield f"The model is {found.verdict}: {found.reason}."
        elif found and replaced != {found.against}:
            yield "The model is unproven: it was compared with a model that is not being served."
        elif not found and self._without_rows and new.backbone:
            yield "The model is unproven: labels cannot score another backbone, except in `refit`."
        elif not found and new.first_sample is not None:
            yield "The model is unproven: streamda 0.2.0 refitted it, and saved no verdict."

    def carry_out(self, progress: Progress) -> None:
        """Start the rollout on every daemon, and wait for all streams. It is safe to repeat."""
        try:
            self._send(dry_run=False)
            with progress.counting("Switching streams", left := self._pending()) as advance:
                while left:
                    time.sleep(LOOK_SECONDS)
                    advance(left - (left := self._pending()))
        except (ValueError, TimeoutError) as error:
            raise ValueError(f"{error}. Repeat the rollout to finish it") from None

    def outcome(self) -> str:
        """Return what the rollout has done. It mentions `--back` only if that would undo it."""
        model = self._new.fingerprint if self._new else self._request["fingerprint"]
        named, plans = self._request["streams"], self._plans
        is_new = any(plan["fingerprint"] != model for plan in plans)
        if not self._streams and (named or not is_new):
            return "Nothing has changed, because that model was in use already."
        if not self._new:
            return "Gone back."
        is_undone = is_new and not (named and any(plan["previous"] == model for plan in plans))
        return "Rolled out. `streamda rollout --back` undoes it." if is_undone else "Rolled out."

    def embed_labels(self, crops: Path, backbone: str | None) -> Iterator[str]:
        """Embed the labelled crops again where the backbone has changed, and yield the outcome."""
        from streamda.cameras.following import Served, embed_again, served_for

        client, served, waiting, missing = self._client, dict[str, Served](), 0, 0
        for name, stream in streams_of(client.status(), self._source).items():
            if stream["labels_unembedded"]:
                own = served[name] = served_for(client, name, served.values(), backbone)
                missing += embed_again(client, name, client.kept(name), own.backbone, crops)
                waiting += stream["labels_unembedded"]
        yield f"Embedded the pictures of {waiting - missing:,} label(s)."
        if missing:
            yield f"{missing:,} label(s) are kept unused, since {crops} lacks their pictures."

    def _send(self, dry_run: bool) -> list[Record]:
        ask = partial(self._client.ask, op="rollout", dry_run=dry_run, **self._request)
        return [upload(partial(ask, each), self._content) for each in self._client.endpoints]

    def _pending(self) -> int:
        daemons = {at: self._client.ask(at, "status")[0]["daemon"] for at in self._client.endpoints}
        return sum(x["pending"] for x in plans_of({"daemons": daemons}, self._source).values())


def earlier_model(plans: Sequence[Record], streams: Sequence[str] = ()) -> str:
    """Return the fingerprint of the model that `--back` restores.

    If only some streams or daemons have the new model, it is the model that the others still have.
    """
    for plan in plans:
        ahead = {name for name, model in plan["exceptions"].items() if model != plan["previous"]}
        if ahead.intersection(streams or ahead):
            return str(plan["fingerprint"])
    if not (previous := [str(plan["previous"]) for plan in plans if plan["previous"]]):
        raise ValueError("there is no rollout to undo")
    return max(previous, key=lambda model: any(plan["fingerprint"] == model for plan in plans))


def _source(
    report: Record, streams: Sequence[str], named: str | None, file: Path | None
) -> str | None:
    """Return the source that `named` or the streams indicate, or else the file's namesake."""
    if unknown := [name for name in streams if name not in report["streams"]]:
        raise ValueError(f"there is no stream called {unknown[0]!r}; `streamda status` lists them")
    names = {report["streams"][name]["source"] for name in streams} | ({named} if named else set())
    return one_source(report, names or {file.stem if file else ""} & {*source_choices(report)})
