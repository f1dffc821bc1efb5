"""How the daemon starts, stops, and fails."""

import json
import signal
import socket
from dataclasses import replace

import numpy as np
import psutil
import pytest

from harness.daemons import dealer, running_daemon, wait_for
from streamda import Client
from streamda.wire.messages import Refusal
from tests.daemon import rigged
from tests.daemon.requests import record


@pytest.fixture
def rows(world):
    rows, _ = world.draw(2400, np.random.default_rng(0))
    return rows + 0.8 * (world.means[0] - world.means[1]).astype(np.float32)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_error_in_learning_stays_with_its_stream_and_is_shown(model, model_path, rows):
    with (
        running_daemon(model_path, program=rigged.PROGRAM) as daemon,
        Client(daemon.endpoint, timeout=60) as client,
    ):
        for name in ("ill", "well"):
            client.send(name, rows[:600])
            assert record(client, name)["serving"] == "aligned"
        client.refs("ill")  # This gives the adapter the rows of its unfinished block.
        client.send("ill", np.full_like(rows[:1], rigged.FAIL_LEARNING))
        for name in ("ill", "well"):
            client.send(name, rows[600:1200])

        ill, well = record(client, "ill"), record(client, "well")
        assert "the basis is not finite" in ill["error"]
        assert (ill["rows_skipped"], well["rows"], well["error"]) == (601, 1200, None)
        assert client.predict("ill", rows).labels == model.predict(rows).tolist()
        assert daemon.metric("streamda_learning_stopped", stream="ill") == 1
        assert daemon.metric("streamda_learning_stopped", stream="well") == 0
        (logged,) = daemon.events("learning failed")
        assert "FloatingPointError" in logged["traceback"]
        with pytest.raises(Refusal, match="reset"):
            client.control("ill", "freeze")

        client.control("ill", "reset")
        client.send("ill", rows[1200:])
        assert record(client, "ill")["serving"] == "aligned"
        assert daemon.metric("streamda_learning_stopped") == 0


def test_a_slip_in_one_request_costs_only_that_request(model_path, rows):
    slips = {
        "unlisted code": "unheard_of",
        "message that is no text": "internal",
        "payload that is text": "internal",
        "payload that cannot be pickled": "internal",
    }
    with (
        running_daemon(model_path, program=rigged.PROGRAM) as daemon,
        Client(daemon.endpoint, timeout=20) as client,
    ):
        for slip, code in slips.items():
            with pytest.raises(Refusal) as refusal:
                client.ask(daemon.endpoint, "source", source=slip)
            assert refusal.value.code == code
            assert client.predict("gate", rows[:1]).labels
        assert daemon.metric("streamda_rejected_messages_total", code="internal") == len(slips)


def test_health_fails_while_a_loop_hangs_and_the_daemon_exits_when_a_thread_dies(model_path, rows):
    with running_daemon(model_path, program=rigged.PROGRAM) as daemon:
        server = daemon.processes()["server"]
        server.suspend()
        wait_for(lambda: daemon.probe("/healthz") == daemon.probe("/readyz") == 503)
        server.resume()
        wait_for(lambda: daemon.probe("/healthz") == daemon.probe("/readyz") == 200)

        with Client(daemon.endpoint, timeout=60) as client:
            client.predict("gate", np.full_like(rows[:16], rigged.KILL_A_THREAD))
        assert daemon.process.wait(60) == 1
        assert daemon.events("thread died")[0]["thread"] == "needed"
        assert "the learner process ended" in daemon.log
        with pytest.raises(OSError, match="refused"):
            daemon.probe("/healthz")


def test_status_and_scrapes_do_not_wait_for_a_fit_nor_other_commands_for_the_next(
    model_path, rows, tmp_path
):
    paused, endless = tmp_path / "paused", np.full_like(rows[:8], rigged.PAUSE)
    with (
        running_daemon(model_path, program=rigged.PROGRAM, env={"PAUSED": str(paused)}) as daemon,
        Client(daemon.endpoint, timeout=20) as client,
        dealer(daemon.endpoint) as operator,
    ):
        client.predict("first", endless)
        wait_for(paused.exists)
        client.predict("second", np.r_[endless, endless])  # two blocks of the next hand-over
        client.predict("third", rows[:8])
        assert list(client.status()["streams"]) == ["first", "second", "third"]
        assert client.status("third")["streams"]["third"]["rows_answered"] == 8
        assert daemon.metric("streamda_rows_total", stream="first") == 8

        paused.unlink()
        wait_for(paused.exists)
        for op in ("export", "status"):
            header = {"v": 1, "op": op, "stream": "first", "id": op, "format": "arrays"}
            operator.send_multipart([json.dumps(header).encode(), b""])
        assert json.loads(operator.recv_multipart()[0])["id"] == "status"
        paused.unlink()
        assert json.loads(operator.recv_multipart()[0])["id"] == "export"
        wait_for(paused.exists)
        paused.unlink()


def test_no_process_outlives_a_server_that_is_killed(model_path):
    with running_daemon(model_path) as daemon:
        processes = daemon.processes()
        processes["server"].kill()
        assert wait_for(lambda: all(map(has_ended, processes.values())))


def test_a_stop_learns_and_saves_the_queued_rows_even_if_every_process_is_signalled(
    model_path, rows, tmp_path
):
    with running_daemon(model_path, state=tmp_path, program=rigged.PROGRAM) as daemon:
        processes = daemon.processes()
        with Client(daemon.endpoint, timeout=60) as client:
            client.predict("gate", rows)
        for process in processes.values():
            process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0
        assert daemon.events("stopped")
        assert has_ended(processes["learner"])

    with running_daemon(model_path, state=tmp_path) as daemon, Client(daemon.endpoint, 60) as c:
        assert record(c, "gate")["rows"] == len(rows)
    with (
        pytest.raises(RuntimeError, match="was learned with --setting closed"),
        running_daemon(model_path, "--setting", "open", state=tmp_path),
    ):
        pass


@pytest.mark.parametrize(("flag", "form"), [("--bind", "tcp://{}:{}"), ("--metrics", "{}:{}")])
def test_an_address_in_use_is_named_with_the_way_out(model_path, flag, form):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(RuntimeError, match=f"exited with 1:\n[^\n]*in use.* with {flag}[^\n]*\n$"),
        running_daemon(model_path, flag, form.format(*other.getsockname())),
    ):
        pass


def test_every_line_is_json_while_the_cluster_is_down(model_path, rows):
    pytest.importorskip("distributed", reason="needs the dask extra")
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        flags = "--tune-every", 1, "--dask", f"tcp://127.0.0.1:{nobody.getsockname()[1]}"
        with running_daemon(model_path, *flags, program=rigged.PROGRAM) as daemon:
            with Client(daemon.endpoint, timeout=60) as client:
                client.predict("gate", rows[:300])
            wait_for(lambda: daemon.events("tuning failed"))
            assert daemon.stop() == 0
            assert all(json.loads(line)["event"] for line in daemon.log.splitlines())
            assert daemon.events("error ignored")


@pytest.mark.parametrize("command", ["reset", "rollout"])
def test_labels_that_are_still_queued_outlast_a_command_that_drops_their_rows(
    command, model, rows, tmp_path
):
    """The learner is held up while the labels, and then the command, arrive."""
    paused, label = tmp_path / "paused", model.classes[0].item()
    replace(model, extractor="first").save(first := tmp_path / "first.sda")
    other = replace(model, extractor="second").to_bytes()
    fields, payload = {
        "reset": ({"op": "control", "stream": "gate", "action": "reset"}, b""),
        "rollout": ({"op": "rollout"}, other),
    }[command]
    with (
        running_daemon(first, program=rigged.PROGRAM, env={"PAUSED": str(paused)}) as daemon,
        Client(daemon.endpoint, timeout=20) as client,
        dealer(daemon.endpoint) as operator,
    ):
        client.predict("gate", np.full_like(rows[:8], rigged.PAUSE))
        wait_for(paused.exists)
        client.predict("gate", rows, [label if n % 100 == 0 else None for n in range(len(rows))])
        for header, body in (fields, payload), ({"op": "hello"}, b""):
            operator.send_multipart([json.dumps({"v": 1, **header}).encode(), body])
        assert "hello" in json.loads(operator.recv_multipart()[0])
        paused.unlink()
        assert json.loads(operator.recv_multipart()[0])["ok"]

        assert record(client, "gate")["rows_skipped"] > 0
        wait_for(lambda: not client.status()["daemon"]["sources"]["first"]["pending"])
        labels = client.labels("gate")
    assert [each.ref for each in labels] == [str(8 + n) for n in range(0, len(rows), 100)]
    assert not any(each.in_use for each in labels)
