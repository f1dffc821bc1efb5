"""Turns blocks of rows into decisions: which model serves a stream, and why."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streamda.adaptation.guard import overdrawn
from streamda.adaptation.ledger import Ledger
from streamda.adaptation.outputs import source_predictor
from streamda.adaptation.scene import Scene, Window
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.status import DecisionKind
from streamda.adaptation.trial import SHADOW_ROWS, Trial
from streamda.arrays import Indices, Matrix, State
from streamda.model.part import Part
from streamda.model.predictor import LoadNetwork, Network, softmax
from streamda.model.source import SourceModel
from streamda.monitoring.drift.detector import Change, DriftDetector
from streamda.monitoring.feed.checks import Feed, FeedChecks
from streamda.monitoring.state import DriftState, FeedState

_PARTS = ("facts", "scene")


def _as_dict(node: Any) -> Any:
    if isinstance(node, msgspec.Struct):
        return {name: _as_dict(value) for name, value in msgspec.structs.asdict(node).items()}
    return [_as_dict(value) for value in node] if isinstance(node, tuple) else node


def _from_format_1(state: State) -> tuple[FeedState, DriftState]:
    feed = {"repeats": state["screen"], "foreign": state["watch"]}
    drift = state["drift"] | {"adwin": state["drift"]["adwin"]["values"]}
    return msgspec.convert((feed, drift), tuple[FeedState, DriftState])


class Facts(Part):
    """The plain values of a stream's status that no other part holds."""

    def __init__(self) -> None:
        self.feed: Feed = "ok"
        self.frozen = False
        self.agreement: float | None = None
        self.rows = self.rows_learned = self.rows_ignored = 0
        self.refreshes = self.fallbacks = self.promotions = self.refusals = 0
        self.drift_events = self.scene = 0


class Lifecycle:
    def __init__(self, source: SourceModel, settings: AdapterSettings) -> None:
        self._source, self._settings = source, settings
        self.base = source_predictor(source, settings)
        self.ledger, self.facts = Ledger(self.base), Facts()
        self.checks = FeedChecks(source)
        self.drift = DriftDetector(source)
        self.scene = Scene(source, settings)
        self.shadow: Trial | None = None
        self.tuned: Trial | None = None

    @property
    def feed_trouble(self) -> str | None:
        return self.checks.trouble

    def learn(self, raw: Matrix, labels: Indices) -> None:
        with np.errstate(over="ignore"):
            rows = self._source.standardise(raw)
        usable = self.checks.admit(rows)
        if not usable.all():
            raw, rows, labels = raw[usable], rows[usable], labels[usable]
        if len(rows):
            if change := self.drift.update(rows, softmax(self._source.logits(rows))):
                self._follow(change, len(rows))
            if change and change.large:  # the block may have begun in the old scene
                since = slice(-change.rows_ago, None)
                raw, rows, labels = raw[since], rows[since], labels[since]
            self.checks.update(rows, self.scene.rows)
        self._check_feed()

        learned = 0 if self.facts.frozen or self.facts.feed != "ok" else len(rows)
        self.facts.rows_learned += learned
        self.facts.rows_ignored += len(usable) - learned
        if len(rows):
            self._compare(self.ledger.current.logits(raw), self.base.logits(raw))
        if learned:
            for trial in filter(None, (self.shadow, self.tuned)):
                trial.unseen += learned
            self.scene.probe(rows)
            if self.scene.refresh_due and (window := self.scene.refresh(rows, labels)):
                self._serve(window)
            if self.shadow and self.shadow.unseen >= SHADOW_ROWS and self.scene.dims:
                self._try(self.shadow, self.scene.window(rows, labels))
            self.scene.learn(rows, labels)

    def _compare(self, served: Matrix, frozen: Matrix) -> None:
        """Every block is a test of the serving model, so harm need not wait for a refresh."""
        facts, verdict = self.facts, self.scene.verdict
        overruled, known = served.argmax(1) != frozen.argmax(1), len(self._source.classes)
        if overdrawn(served[:, :known].argmax(1) != frozen[:, :known].argmax(1), verdict.allowance):
            self.scene.refresh_within(0)
        now = 1 - float(overruled.mean())
        before = now if facts.agreement is None else facts.agreement
        facts.agreement = before + (now - before) * len(served) / (len(served) + 128)

    def _serve(self, window: Window) -> None:
        self.facts.refreshes += not self.scene.gate.closed
        verdict = self.scene.verdict
        reason = f"aligned in {self.scene.dims} dimensions: {verdict.reason}"
        if not self.scene.dims:
            reason = "not aligned yet"
        elif not verdict.influence:
            reason = f"the guard refused the alignment: {verdict.reason}"
        if self.scene.model and window.labels.max() >= 0:
            reason += f"; corrected by {np.sum(window.labels >= 0)} labelled rows"

        if self.tuned:
            why = self._judge(self.tuned, window)
            if self.tuned.share:
                reason += "; the tuned model passed again"
            else:
                self.tuned, reason = None, f"{reason}; the tuned model is retired: {why}"

        if self.scene.model or self.tuned:
            self._publish("refresh", reason)
        elif self.ledger.current is not self.base:
            self._fall_back(reason)
        else:
            self.ledger.refuse_again(self.facts.rows, reason)

    def _try(self, trial: Trial, window: Window) -> None:
        why = self._judge(trial, window)
        if trial.share:
            self.tuned, self.shadow = trial, None
            self.facts.promotions += 1
            self._publish("promote", f"a tuned model passed the guard: {why}")
        else:
            self._refuse(why)

    def _judge(self, trial: Trial, window: Window) -> str:
        """Set its share, and say why."""
        rival, trust = self.scene.model or self.base, self.scene.verdict.influence
        trial.share, why, _ = trial.judge(self._source, window, rival, trust)
        return why

    def _publish(self, kind: DecisionKind, reason: str) -> None:
        """Serve whatever has passed the guard in this scene, unless the stream is frozen."""
        model = self.scene.model
        if tuned := self.tuned:
            model = replace(
                model or self.base, kind="tuned", network=tuned.network, share=tuned.share
            )
        if self.facts.frozen:
            self.ledger.note(self.facts.rows, kind, f"{reason}; the stream stays frozen")
        else:
            self.ledger.change(model, self.facts.rows, kind, reason)

    def _fall_back(self, reason: str) -> None:
        self.facts.fallbacks += 1
        self.ledger.change(None, self.facts.rows, "fallback", reason)

    def _check_feed(self) -> None:
        trouble = self.feed_trouble
        feed = self.checks.feed
        if feed == self.facts.feed:
            return
        self.facts.feed = feed
        reason = trouble or "the feed is back to normal"
        self.ledger.note(self.facts.rows, "feed", reason)
        if feed == "foreign":  # some such rows were learned before they were recognised
            self._new_scene("the feed changed")
        self.scene.refresh_within(0)
        if self.ledger.current is self.base:
            self.ledger.reason = reason
        elif not self.facts.frozen:
            self._fall_back(reason)

    def _follow(self, change: Change, pending: int) -> None:
        """Any change retires tuned models. A large one drops all that was learned before it."""
        self.facts.drift_events += change.new
        if change.large:
            rows, labels = self.scene.memory.rows()
            self._new_scene("the scene changed")
            since = min(change.rows_ago - pending, len(rows))
            if since > 0 and not self.facts.frozen:
                self.scene.learn(rows[-since:], labels[-since:])
        else:
            self._drop_networks("the scene changed")
            self.scene.refresh_within(0)
        self.scene.changed(change.rows_ago - pending)
        self._publish("scene", change.reason)

    def _new_scene(self, why: str) -> None:
        self._drop_networks(why)
        self.scene = Scene(self._source, self._settings)

    def _drop_networks(self, why: str) -> None:
        self.facts.scene += 1
        self.tuned = None
        if self.shadow:
            self._refuse(f"{why} while it waited")

    def _refuse(self, why: str) -> None:
        self.shadow = None
        self.facts.refusals += 1
        self.ledger.note(self.facts.rows, "refuse", f"a tuned model was refused: {why}")

    def offer(self, network: Network, scene: int) -> None:
        if self.shadow:
            self._refuse("a newer one took its place")
        if scene != self.facts.scene:
            self._refuse("the scene changed while it was trained")
        else:
            self.shadow = Trial(network)

    def freeze(self) -> None:
        self.facts.frozen = True
        self.ledger.note(self.facts.rows, "control", "an operator froze the stream")

    def resume(self) -> None:
        self.facts.frozen = False
        self.scene.refresh_within(0)
        if self.scene.model and self.facts.feed == "ok":
            self.ledger.note(self.facts.rows, "control", "an operator resumed learning")
        else:  # what was pinned may belong to a scene that has passed
            self.ledger.change(None, self.facts.rows, "control", "an operator resumed learning")

    def reset(self) -> None:
        self.facts.frozen, self.facts.feed, self.facts.agreement = False, "ok", None
        self.checks, self.drift = FeedChecks(self._source), DriftDetector(self._source)
        self._new_scene("the stream was reset")
        self._publish("control", "an operator reset the stream")

    def rollback(self) -> None:
        self.ledger.roll_back(self.facts.rows)
        self.facts.frozen = True
        self._drop_networks("the stream was rolled back")

    def state(self) -> State:
        feed, drift = _as_dict(self.checks.state()), _as_dict(self.drift.state())
        return {name: getattr(self, name).state() for name in (*_PARTS, "ledger")} | {
            "screen": feed["repeats"],
            "watch": feed["foreign"],
            "drift": drift | {"adwin": {"values": drift["adwin"]}},
            "shadow": self.shadow and self.shadow.state(),
            "tuned": self.tuned and self.tuned.state(),
        }

    def restore(self, state: State, load_network: LoadNetwork) -> None:
        for name in _PARTS:
            getattr(self, name).restore(state[name])
        feed, drift = _from_format_1(state)
        self.checks.restore(feed)
        self.drift.restore(drift)
        self.ledger.restore(state["ledger"], load_network)
        self.shadow = state["shadow"] and Trial.from_state(state["shadow"], load_network)
        self.tuned = state["tuned"] and Trial.from_state(state["tuned"], load_network)
