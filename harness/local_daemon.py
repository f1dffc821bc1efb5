"""A daemon's learner and state folder in this process, for checks that need thousands of starts."""

import msgspec

from harness.states import feed
from streamda.daemon.counters import RECEIVED, Counters
from streamda.daemon.learner.commands import carry_out
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.restoring import open_registry, restore
from streamda.daemon.learner.rollouts import switch_all
from streamda.daemon.link import Batch, Command, Open
from streamda.daemon.settings import Settings
from streamda.daemon.storage.store import Store
from streamda.wire.messages import VERSION, Refusal, Request
from streamda.wire.ops import OPS

STREAMS = 256


class LocalDaemon:
    """`ask` is `Client.ask` without the endpoint. It does the server's part in a few lines."""

    def __init__(self, model_path, state):
        self._model_path, self._state = model_path, state
        self.start()

    def start(self):
        settings = Settings(state=self._state, tune_every=0, max_streams=STREAMS)
        store = Store(self._state)
        registry, _ = open_registry(store, {"source": self._model_path}, settings.adaptation())
        self.fleet = Fleet(store, registry, settings, Counters(STREAMS), lambda: None)
        restore(self.fleet)
        for stream in self.fleet.streams.values():
            stream.update()
        store.delete_final_counts()
        self._slots = iter(range(len(self.fleet.streams), STREAMS))

    def stop(self, *, kill):
        """After a kill, only what a reply has confirmed is on disk."""
        if not kill and (error := self.fleet.save_all()):
            raise error
        self.fleet.store.close()

    def ask(self, op, stream=None, payload=b"", **fields):
        fleet, request = self.fleet, Request(VERSION, op, stream, **fields)
        if OPS[op].opens_stream and stream not in fleet.streams:
            model = request.fingerprint or fleet.registry.target(None, stream).fingerprint
            fleet.open(fleet.create(Open(stream, model, next(self._slots))))
        if op == "predict":
            self._learn(fleet.streams[stream], request, payload)
            return {}, b""
        names = [stream] if stream else list(fleet.streams)
        answer = carry_out(fleet, Command(0, request, names, payload)).result()
        switch_all(fleet)
        fleet.saver.finish()
        fleet.saver.advance()
        fleet.saver.finish()
        if isinstance(header := answer.header, Refusal):
            raise header
        for each in fleet.streams.values():
            each.update()
        return msgspec.json.decode(header), answer.payload

    def _learn(self, stream, request, payload):
        first = int(stream.counts[RECEIVED])
        if (request.first_row or 0) > first:
            stream.lose_count("the sender is ahead")
        stream.counts[RECEIVED] += request.shape[0]
        labels = request.labels and [None if x is None else (x, None) for x in request.labels]
        feed(stream, Batch(stream.name, payload, labels, {}, request.refs, first=first))
