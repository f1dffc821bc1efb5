"""What goes wrong over HTTP stays there."""

import asyncio
from contextlib import ExitStack
from http.client import HTTPResponse

import psutil
import pytest
from aiohttp import web

from harness.daemons import running_daemon, wait_for
from streamda.daemon.front import process
from streamda.wire.messages import Refusal
from tests.daemon.front.web import HTTP, INFER, call, connect, inference

POST = f"POST {INFER} HTTP/1.1\r\nHost: localhost\r\n".encode()


def test_slow_huge_and_broken_requests_hold_up_nobody(daemon, client, name, shifted):
    rows = shifted.rows[:1]
    unfinished = [b"", POST, POST + b"Content-Length: 30000000\r\n\r\n" + bytes(1 << 20)]
    broken = [b"\x16\x03\x01 no HTTP\r\n\r\n", POST + b"X: " + b"x" * 9000 + b"\r\n\r\n"]
    with ExitStack() as stack:
        for sent in unfinished * 20 + broken:
            (connection := stack.enter_context(connect(daemon))).sendall(sent)
            if sent in broken:
                (response := HTTPResponse(connection)).begin()
                assert response.status == 400
        assert call(daemon, body=inference(name, rows)).status == 200
        # Even a front that gets no time at all, with requests under way, costs ZeroMQ nothing.
        (front := daemon.processes()["front"]).suspend()
        stack.callback(front.resume)
        assert len(client.predict(name, rows).labels) == 1
    assert call(daemon, body=inference(name, rows)).status == 200
    assert "Traceback" not in daemon.log


def test_a_daemon_whose_front_dies_saves_its_streams_and_fails(model_path, shifted, tmp_path):
    with running_daemon(model_path, *HTTP, state=tmp_path) as daemon:
        assert call(daemon, body=inference("gate", shifted.rows[:1])).status == 200
        daemon.processes()["front"].kill()
        assert daemon.process.wait(60) == 1
        assert "HTTP front" in daemon.events("failed")[0]["reason"]
    assert list(tmp_path.rglob("gate*.state"))


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_front_ends_with_the_daemon(model_path, ending):
    with running_daemon(model_path, *HTTP) as daemon, connect(daemon) as connection:
        connection.sendall(POST + b"Content-Length: 100\r\n\r\n")
        assert call(daemon, "/v2/health/live").status == 200
        front = daemon.processes()["front"]
        getattr(daemon.process, ending)()
        assert (daemon.process.wait(60) == 0) == (ending == "terminate")
        wait_for(lambda: not front.is_running() or front.status() == psutil.STATUS_ZOMBIE)
        assert "Traceback" not in daemon.log


def test_connections_are_bounded_in_number_memory_and_time(monkeypatch):
    monkeypatch.setattr(process, "MAX_CONNECTIONS", 4)

    async def answer(request, reserve):
        try:
            reserve(int(request.path[1:]))
        except Refusal:
            return web.Response(status=503)
        return web.Response(body=bytes(int(request.path[1:])))

    async def ask(address, size):
        reader, writer = await asyncio.open_connection(*address)
        writers.append(writer)
        writer.write(b"GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % size)
        return int((await reader.readline()).split()[1])

    async def check(patience):
        monkeypatch.setattr(process, "PATIENCE_SECONDS", patience)
        loop = asyncio.get_running_loop()
        async with await loop.create_server(
            process.limited_server(answer), "127.0.0.1", 0
        ) as server:
            address = server.sockets[0].getsockname()
            oldest, writer = await asyncio.open_connection(*address)
            writers.append(writer)
            # This reply is never read, so it holds all the memory, and only small ones pass.
            assert await ask(address, process.LIMIT_BYTES) == 200
            assert await ask(address, 100) == 200
            if patience < 60:
                silent, writer = await asyncio.open_connection(*address)
                writers.append(writer)
                assert await silent.read() == b""
            assert await ask(address, 1 << 20) == (200 if patience < 60 else 503)
            assert await ask(address, 100) == 200
            assert await oldest.read() == b""
            while writers:
                writers.pop().transport.abort()

    writers = []
    monkeypatch.setattr(process, "LIMIT_BYTES", 32 << 20)
    for patience in 60, 1:
        asyncio.run(asyncio.wait_for(check(patience), 60))
