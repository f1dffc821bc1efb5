"""What goes wrong over HTTP stays there."""

import asyncio
import json
from contextlib import ExitStack
from http.client import HTTPResponse

import psutil
import pytest
from aiohttp import web

from harness.daemons import running_daemon, wait_for
from streamda.daemon.front import connections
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
                assert response.status == 400 and "not valid HTTP" in json.load(response)["error"]
        assert call(daemon, body=inference(name, rows)).status == 200
        # Even a front that gets no time at all, with requests under way, costs ZeroMQ nothing.
        (front := daemon.processes()["front"]).suspend()
        stack.callback(front.resume)
        assert len(client.predict(name, rows).labels) == 1
    assert call(daemon, body=inference(name, rows)).status == 200
    assert "Traceback" not in daemon.log


def test_the_front_is_restarted_on_its_port(daemon, client, name, shifted):
    call(daemon, "/v2")
    (front := daemon.processes()["front"]).kill()
    assert len(client.predict(name, shifted.rows[:1]).labels) == 1
    wait_for(lambda: daemon.events("HTTP front ended"))
    assert call(daemon, body=inference(name, shifted.rows[:1])).status == 200
    assert daemon.processes()["front"] != front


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
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)

    async def answer(request, reserve):
        try:
            reserve(int(request.path[1:]))
        except Refusal:
            return web.Response(status=503)
        return web.Response(body=bytes(int(request.path[1:])))

    async def ask(address, size=None):
        reader, writer = await asyncio.open_connection(*address)
        writers.append(writer)
        if size is None:
            return reader, None
        writer.write(b"GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % size)
        return reader, int((await reader.readline()).split()[1])

    async def check():
        loop = asyncio.get_running_loop()
        async with await loop.create_server(
            connections.Connections(answer), "127.0.0.1", 0
        ) as server:
            address = server.sockets[0].getsockname()
            oldest, _ = await ask(address)
            # This reply is never read, so it holds all the memory, and only small ones pass.
            assert (await ask(address, connections.LIMIT_BYTES))[1] == 200
            assert (await ask(address, 1 << 20))[1] == 503
            assert (await ask(address, 100))[1] == 200
            assert await oldest.read() == b""
            monkeypatch.setattr(connections, "MAX_CONNECTIONS", 100)
            monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0)
            silent, _ = await ask(address)
            assert await silent.read() == b""
            monkeypatch.setattr(connections, "PATIENCE_SECONDS", 60)
            assert (await ask(address, 1 << 20))[1] == 200
            for writer in writers:
                writer.transport.abort()

    writers = []
    monkeypatch.setattr(connections, "LIMIT_BYTES", 32 << 20)
    asyncio.run(asyncio.wait_for(check(), 60))
