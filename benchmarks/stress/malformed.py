"""A flood of malformed messages in the name of a good stream, between that stream's own rows."""

import json
import random
from collections import Counter

import numpy as np

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, message, none_of, some_of
from harness.daemons import dealer, running_daemon
from streamda import Client
from streamda.wire.messages import MAX_HEADER_BYTES, MAX_PAYLOAD_BYTES

GOOD, UNDISTURBED = "good", "undisturbed"
IN_FLIGHT = 500  # within the daemon's queue of replies, so that none is dropped

# Each of these, alone, makes a good request a bad one.
BAD_FIELDS = {
    "v": [0, 2, -1, "1", None, [1], 2**70],
    "op": ["", "Predict", "delete", "control", 3, None, {}],
    "stream": ["", None, 7, [GOOD], "x" * 300, "line\nbreak", "\x1b[2J", "\ud800", "\0"],
    "shape": [None, [], [1], [1, 2, 3], [-1, -1], [2**31, 2**31], [2**70, 1], [1.5, 2], "1x2"],
    "dtype": [None, "", "object", "complex64", ">f4", "float64", "uint8", 4],
    "labels": [[], [0] * 99, ["no such class"] * 2, [-1, -1], [[0], [1]], [0.5, 0.5], "0", {}],
    "id": [[], {}, True],
    "seq": [-1, 2**64, "1", 0.5],
    "client": [[], "x" * 300],
}


def run(rig: Rig, count: int) -> list[Check]:
    chance, (camera,) = random.Random(rig.seed), rig.cameras(1)
    starts, rows = range(0, count, IN_FLIGHT), camera.batch(0)[:2]
    codes: Counter[str | None] = Counter()
    with (
        running_daemon(rig.model_path) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
        dealer(daemon.endpoint) as socket,
    ):

        def answer(stream: str, number: int):
            client.sync()
            return client.predict(stream, camera.batch(number))

        expected = [answer(UNDISTURBED, number) for number in range(len(starts))]
        replies = []
        for number, start in enumerate(starts):
            places = range(start, min(start + IN_FLIGHT, count))
            for place in places:
                socket.send_multipart(_oversized(place, rows) or _malformed(chance, rows))
            replies.append(answer(GOOD, number))
            for _ in places:
                codes[json.loads(socket.recv_multipart()[-2]).get("error", {}).get("code")] += 1

        name = "streamda_rejected_messages_total"
        counted = {x.labels["code"]: x.value for x in daemon.samples() if x.name == name}
        strays = set(client.status()["streams"]) - {GOOD, UNDISTURBED}
        exit_status = daemon.stop()

    refused = count - codes[None] - codes["internal"]
    return [
        Check("messages refused with their cause", f"{refused:,} of {count:,}", refused == count),
        all_of(
            "error codes whose metric equals the refusals received",
            [counted.get(code) == codes[code] for code in {*codes, *+Counter(counted)}],
        ),
        all_of(
            "replies to the good stream equal to an undisturbed one's",
            [found == wanted for found, wanted in zip(replies, expected, strict=True)],
        ),
        some_of("of those, from an adapted model", sum(reply.model > 0 for reply in replies)),
        none_of("streams opened by a refused message", len(strays)),
        none_of("exit status at the end", exit_status),
    ]


def _malformed(chance: random.Random, rows: np.ndarray) -> list[bytes]:
    stream = chance.choice([GOOD, GOOD, f"stray-{chance.random()}"])
    op = chance.choice(["predict", "learn"])
    header, payload = message(stream, rows, op=op)
    match chance.randrange(12):
        case 0:
            return [chance.randbytes(chance.randrange(200)) for _ in range(chance.randint(1, 5))]
        case 1:
            return chance.choice([[header], [b""], [b"", header], [payload, header]])
        case 2:
            return [header[: chance.randrange(1, len(header))], payload]
        case 3:
            at = chance.randrange(len(header))  # 0xff is in no UTF-8 text
            return [header[:at] + b"\xff" + header[at:], payload]
        case 4:
            deep = header[:-1] + b', "nested": ' + b"[" * 5000
            return [chance.choice([b"[]", b"null", b"{}", b"1", b'"text"', deep]), payload]
        case 5:
            return [header, (payload * 2)[: len(payload) + chance.choice([-4, -1, 1, 4, 1000])]]
        case 6:
            spoiled = rows.copy()
            spoiled.flat[chance.randrange(rows.size)] = chance.choice([np.nan, np.inf, -np.inf])
            return message(stream, spoiled, op=op)
        case 7:
            return message(stream, rows[:, : chance.randrange(1, rows.shape[1])], op=op)
        case 8:
            op = chance.choice(["control", "export"])
            return message(stream, rows, op=op, action="erase", format="pickle")
    field = chance.choice(list(BAD_FIELDS))
    return message(stream, rows, **{"op": op, field: chance.choice(BAD_FIELDS[field])})


def _oversized(place: int, rows: np.ndarray) -> list[bytes] | None:
    """Now and then, since these are slow to send: a header or a payload just past its limit."""
    if place % 10_000 == 0:
        return message(GOOD, rows, padding=" " * MAX_HEADER_BYTES)
    if place % 10_000 == 1:
        return message(GOOD, np.zeros((1, MAX_PAYLOAD_BYTES // 4 + 1), np.float32))
    return None
