"""Good and bad HTTP requests, made ahead and sent on bare sockets to take little of the machine."""

import gzip
import os
import re
import selectors
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count, cycle
from time import perf_counter, sleep

import numpy as np
from msgspec.json import encode

from streamda.arrays import Matrix
from streamda.wire.messages import MAX_PAYLOAD_BYTES

Address = tuple[str, int]

SLOW_CONNECTIONS = 1000
_HEAD = b"POST /v2/models/model/infer HTTP/1.1\r\nHost: localhost\r\n"
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def post(body: bytes, headers: bytes = b"") -> bytes:
    headers += b"Content-Type: application/json\r\nContent-Length: %d\r\n" % len(body)
    return b"".join([_HEAD, headers, b"\r\n", body])


def inference(stream: str, shape: tuple[int, ...], content: bytes) -> bytes:
    """A request's JSON. `content` is the field of its input that holds or announces the rows."""
    tensor = b'{"name":"rows","datatype":"FP32","shape":%b,%b}' % (encode(shape), content)
    return b'{"parameters":{"stream":"%b"},"inputs":[%b]}' % (stream.encode(), tensor)


def single_rows(rows: Matrix, streams: list[str]) -> Iterator[bytes]:
    """Requests in JSON. The streams take turns, and each goes through all the rows."""
    texts = [b'"data":' + encode(row.tolist()) for row in rows]
    for turn in count():
        for place, stream in enumerate(streams):
            text = texts[(turn + 31 * place) % len(texts)]
            yield post(inference(stream, (1, rows.shape[1]), text))


def flood(address: Address, requests: Iterator[bytes], connections: int, seconds: float) -> float:
    """Requests a second, over connections that each wait for a reply before they send again."""
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(connections):
            selector.register(_connect(stack, address), selectors.EVENT_READ, bytearray())
        started, answered = perf_counter(), 0
        for key in selector.get_map().values():
            key.fileobj.sendall(next(requests))
        while connections:
            for (connection, _, _, reply), _ in selector.select():
                reply += (read := connection.recv(1 << 16))
                if not read or not reply.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"a request failed: {reply!r}")
                if (body := reply.find(b"\r\n\r\n") + 4) < 4:
                    continue
                if len(reply) == body + int(_LENGTH.search(reply)[1]):
                    answered += 1
                    reply.clear()
                    if perf_counter() < started + seconds:
                        connection.sendall(next(requests))
                    else:
                        connections -= 1
        return answered / (perf_counter() - started)


def nuisances(rows: Matrix) -> dict[str, list[bytes]]:
    """By kind, the requests that `pester` sends in turn."""
    largest = np.resize(rows, (MAX_PAYLOAD_BYTES // rows[0].nbytes, rows.shape[1]))[:16_384]
    header = inference(
        "huge", largest.shape, b'"parameters":{"binary_data_size":%d}' % largest.nbytes
    )
    many = largest[: 1_500_000 // rows.shape[1]]
    return {
        "none": [],
        "slow": [_HEAD + b"X-Slow: ", post(bytes(1 << 20))[:1000]],
        "huge, and refused": [
            post(bytes(100 << 20)),
            post(gzip.compress(bytes(200 << 20), 1), b"Content-Encoding: gzip\r\n"),
        ],
        "huge, and answered": [
            post(
                header + largest.tobytes(), b"Inference-Header-Content-Length: %d\r\n" % len(header)
            ),
            post(inference("huge", many.shape, b'"data":' + encode(many.ravel().tolist()))),
        ],
        "broken": [b"\x00\xff no HTTP\r\n\r\n", post(b'{"inputs": [{"na'), post(b"[" * 100_000)],
    }


def pester(address: Address, kind: str, requests: list[bytes], seconds: float) -> int:
    """Send one request after another, or trickle into many at once. Returns how many were sent."""
    os.nice(19)  # It stands for another machine.
    deadline, sent, turns = perf_counter() + seconds, 0, cycle(requests)
    while requests and perf_counter() < deadline:
        with ExitStack() as stack, suppress(ConnectionError):
            held = [
                _connect(stack, address) for _ in range(SLOW_CONNECTIONS if kind == "slow" else 1)
            ]
            for connection in held:
                sent += 1
                connection.sendall(next(turns))
            while kind == "slow" and perf_counter() < deadline:
                for connection in held:
                    connection.sendall(b"a")
                sleep(0.5)
            if kind != "slow":
                held[0].recv(1 << 16)
    return sent


def _connect(stack: ExitStack, address: Address) -> socket.socket:
    connection = stack.enter_context(socket.create_connection(address, timeout=120))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
