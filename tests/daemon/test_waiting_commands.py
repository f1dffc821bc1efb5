"""Commands and syncs, while they wait for their stream's rows and for the learner."""

from types import SimpleNamespace

import pytest

from streamda.adaptation.settings import AdapterSettings
from streamda.daemon.counters import Counters
from streamda.daemon.link import Command
from streamda.daemon.plans import plans_for
from streamda.daemon.registry import Registry, Source
from streamda.daemon.server import commands
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.settings import Settings
from streamda.wire.messages import NO_ROWS, VERSION, Refusal, Request


@pytest.fixture
def server(model, shifted):
    """A server's commands, with rows of two streams waiting, and a learner that never answers."""
    sent, name = [], model.fingerprint
    link = SimpleNamespace(send=sent.append)
    (plan,) = plans_for({"source": name}, [], lambda *_: False)
    registry = Registry({"source": plan}, {name: Source(model, AdapterSettings(), "source")})
    fleet = Fleet(Settings(), Counters(6000), link, registry)
    for stream in "gate", "yard":
        fleet.accept(Request(VERSION, "learn", stream), shifted.rows[:2], None)
    waiting = commands.Commands(fleet, link)

    def ask(op, stream=None, payload=b""):
        waiting.add(Request(VERSION, op, stream), NO_ROWS, [b"{}", payload], None, print)

    def passed_on():
        return [(x.request.op, x.request.stream) for x in sent if isinstance(x, Command)]

    return SimpleNamespace(fleet=fleet, waiting=waiting, ask=ask, passed_on=passed_on)


def test_waiting_commands_refuse_no_sync_and_waiting_syncs_refuse_no_command(server, monkeypatch):
    monkeypatch.setattr(commands, "MOST_BYTES", 100_000)
    for _ in range(commands.MOST_WAITING["sync"] - 1):
        server.ask("sync", "yard")
    server.ask("rollout", payload=bytes(100_000))
    with pytest.raises(Refusal, match="too many commands"):
        server.ask("status")
    server.ask("sync", "gate")
    with pytest.raises(Refusal, match="too many syncs"):
        server.ask("sync", "gate")


def test_a_command_waits_only_for_its_own_stream_and_not_behind_a_sync(server, monkeypatch):
    for op, stream in ("sync", None), ("sync", "yard"), ("sync", "gate"), ("refs", "gate"):
        server.ask(op, stream)
    assert server.passed_on() == []
    server.fleet.give_up_rows(server.fleet.streams["gate"])
    server.waiting.release_if_due()
    assert server.passed_on() == [("sync", "gate"), ("refs", "gate")]
    monkeypatch.setattr(commands, "FOLLOW_SECONDS", 0)
    server.ask("refs", "yard")
    assert server.passed_on()[2:] == [("refs", "yard")]
