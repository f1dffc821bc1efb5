"""The learner process: one thread owns every adapter, and carries out the server's orders."""

import gc
import select
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress

from streamda.adaptation.outputs import source_predictor, stream_classes
from streamda.daemon import logs
from streamda.daemon.counters import HEARTBEAT, SERVING, Tally
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.commands import Commands
from streamda.daemon.learner.metrics import Metrics
from streamda.daemon.learner.stream import Pupil
from streamda.daemon.learner.tunings import LOOK_EVERY_SECONDS, Tunings, open_trainer
from streamda.daemon.learner.web import Web
from streamda.daemon.link import Command, Link, Open, Order, Parcel, Ready, Restored, Stop, Update
from streamda.daemon.settings import Settings
from streamda.daemon.storage.store import Store
from streamda.model.source import SourceModel

HUNG_SECONDS = 60


def run(link: Link, model: SourceModel, settings: Settings, tally: Tally) -> None:
    # numpy gives up the GIL at every call, and a scrape would keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    # The link breaks when the server has given up, and it has said why.
    with ExitStack() as resources, suppress(ConnectionError):
        try:
            store = resources.enter_context(Store(settings.state, model.fingerprint))
            learner = resources.enter_context(closing(Learner(model, settings, tally, store)))
            metrics = Metrics(learner.pupils, tally, learner.checkpoints, learner.tunings, settings)
            web = resources.enter_context(
                Web(settings.metrics, metrics, learner.is_healthy, learner.is_ready)
            )
            adaptation = settings.adaptation()
            first, classes = source_predictor(model, adaptation), stream_classes(model, adaptation)
            gc.freeze()
            link.send(Ready(learner.restore(), first, classes, web.url, learner.tunings.words))
        except (ValueError, OSError) as error:
            link.send(error)
            return
        learner.obey(link)


class Learner:
    def __init__(self, model: SourceModel, settings: Settings, tally: Tally, store: Store) -> None:
        self._model, self._settings, self._tally, self._store = model, settings, tally, store
        self._adaptation = settings.adaptation()
        self._bell, self._rope = socket.socketpair()  # other threads ring it to end a wait
        self._heartbeat = time.monotonic()
        self.pupils: dict[str, Pupil] = {}
        self.checkpoints = Checkpoints(store, settings.checkpoint_every, self._wake)
        self.tunings = Tunings(*open_trainer(settings), settings, self._wake)
        self._commands = Commands(model, settings, self.pupils, self.checkpoints, self.tunings)

    def close(self) -> None:
        self.tunings.close()

    def is_healthy(self) -> bool:
        """False once either process's loop has hung. Starting and stopping may take their time."""
        oldest = min(self._heartbeat, self._tally.daemon[HEARTBEAT])
        return not self._tally.daemon[SERVING] or time.monotonic() - oldest < HUNG_SECONDS

    def is_ready(self) -> bool:
        return bool(self._tally.daemon[SERVING]) and self.is_healthy()

    def restore(self) -> list[Restored]:
        restored = []
        for slot, (name, state) in enumerate(self._store.load()):
            if slot == self._settings.max_streams:
                raise ValueError(
                    f"{self._store.folder} holds more than {slot:,} streams; raise --max-streams"
                )
            if (saved := state.get("setting")) != self._settings.setting:
                raise ValueError(
                    f"{self._store.folder} was learned with --setting {saved}; "
                    "pass that, or name another folder with --state"
                )
            pupil = self._open(name, slot)
            pupil.restore(state)
            restored.append(Restored(name, slot, pupil.update(), pupil.receipts))
        self._heartbeat = time.monotonic()
        return restored

    def obey(self, link: Link) -> None:
        """Until the order to stop. Between orders, keep checkpoints and tunings going."""
        while True:
            self._heartbeat = time.monotonic()
            for pupil in self.tunings.advance(self.pupils.values()):
                self.checkpoints.changed(pupil)
            for order in self._wait(link, min(self.checkpoints.advance(), LOOK_EVERY_SECONDS)):
                match order:
                    case list(parcels):
                        link.send([self._learn(parcel) for parcel in parcels])
                    case Open(name, slot):
                        self._open(name, slot)
                        logs.info("stream opened", stream=name)
                    case Command():
                        link.send(self._commands.answer(order))
                    case Stop():
                        link.send(self.checkpoints.close())
                        return

    def _wait(self, link: Link, seconds: float) -> list[Order]:
        readable, _, _ = select.select([link.connection, self._bell], [], [], seconds)
        if self._bell in readable:
            self._bell.recv(1024)
        return link.receive() if link.connection in readable else []

    def _wake(self) -> None:
        self._rope.send(b"!")

    def _open(self, name: str, slot: int) -> Pupil:
        counts = self._tally.stream(slot)
        pupil = Pupil(name, counts, self._model, self._adaptation, self.tunings.outcomes)
        self.pupils[name] = pupil
        return pupil

    def _learn(self, parcel: Parcel) -> Update:
        pupil = self.pupils[parcel.name]
        pupil.learn(parcel)
        self.checkpoints.changed(pupil)
        return pupil.update()
