"""A stand-alone sender for camera stacks that cannot import streamda: pyzmq, on Python 3.10.

Copy this file next to your pipeline, and in its callback:

    sender = Sender("tcp://127.0.0.1:5555", "gate-3")
    sender.learn(vector)                    # never waits
    sender.predict(vector)["labels"][0]     # waits, with a time-out

As a program, it reads one JSON list of numbers a line and prints one prediction a line:

    python sender.py gate-3 < vectors.jsonl
"""

import argparse
import json
import logging
import struct
import sys
import time

import zmq
from zmq.auth import load_certificate

log = logging.getLogger("sender")


class Sender:
    """One stream's connection to the daemon. Use it from one thread."""

    def __init__(self, endpoint, stream, key=None, server_key=None, extractor=None):
        self.dropped = 0  # Vectors that `learn` had no room for, or that the daemon refused.
        self._header = {"v": 1, "stream": stream, "extractor": extractor}
        self._last_id, self._reply = 0, None
        self._socket = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.sndhwm = 1000  # Messages kept for a daemon that is away.
        self._socket.linger = 0
        self._socket.tcp_maxrt = 20_000  # Milliseconds until a host that lost power is given up.
        if key:
            self._socket.curve_publickey, self._socket.curve_secretkey = load_certificate(key)
            self._socket.curve_serverkey, _ = load_certificate(server_key)
        self._socket.connect(endpoint)

    def learn(self, vector):
        """Hand over a vector. Without an id, the daemon replies only if it refuses."""
        self.dropped += not self._send({"op": "learn"}, vector)
        self._receive(0)

    def predict(self, vector, timeout=5.0):
        """The reply's header, with `labels`, `confidence` and `model`."""
        self.ask("predict", vector)
        return self._wait(timeout)

    def ask(self, op, vector=None, **fields):
        """Send any request without waiting. A late reply to an earlier one will be ignored."""
        self._last_id += 1
        self._reply = None
        self._send({"op": op, "id": self._last_id, **fields}, vector)

    def reply(self, timeout=0.0):
        """Take the (header, payload) that answers the last `ask`, or None if it has not come."""
        deadline = time.monotonic() + timeout
        self._receive(0)
        while self._reply is None and (left := deadline - time.monotonic()) > 0:
            self._receive(left)
        reply, self._reply = self._reply, None
        return reply

    def close(self, timeout=5.0):
        """Give the last vectors time to arrive."""
        self.ask("sync")
        try:
            self._wait(timeout)
        except (TimeoutError, ValueError) as error:
            log.warning("The last vectors may be lost: %s", error)
        self._socket.close()

    def _send(self, fields, vector):
        payload = b""
        if vector is not None:
            fields = {**fields, "shape": [1, len(vector)], "dtype": "float32"}
            payload = struct.pack(f"<{len(vector)}f", *vector)
        try:
            header = json.dumps(self._header | fields).encode()
            self._socket.send_multipart([header, payload], zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True

    def _receive(self, timeout):
        while self._socket.poll(1000 * timeout):
            timeout = 0
            *_, header, payload = self._socket.recv_multipart()
            header = json.loads(header)
            if header.get("id") == self._last_id:
                self._reply = header, payload
            elif "id" not in header:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # Ever more rarely.
                    log.warning("%s (%d dropped)", header["error"]["message"], self.dropped)

    def _wait(self, timeout):
        header, _ = self.reply(timeout) or (None, None)
        if header is None:
            raise TimeoutError(f"no answer from the daemon within {timeout:g} s")
        if not header["ok"]:
            raise ValueError(header["error"]["message"])
        return header


def argument_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stream")
    parser.add_argument("--to", default="tcp://127.0.0.1:5555", help="default: %(default)s")
    parser.add_argument("--keys", nargs=2, default=(), metavar=("KEY_SECRET", "DAEMON_KEY"))
    return parser


def vectors(lines):
    return (json.loads(line) for line in lines if line.strip())


def main():
    arguments = argument_parser(__doc__).parse_args()
    sender = Sender(arguments.to, arguments.stream, *arguments.keys)
    try:
        for vector in vectors(sys.stdin):
            reply = sender.predict(vector)
            (label,), (confidence,) = reply["labels"], reply["confidence"]
            answer = {"label": label, "confidence": confidence, "model": reply["model"]}
            print(json.dumps(answer), flush=True)
    except (TimeoutError, ValueError) as error:
        sys.exit(f"sender: {error}")


if __name__ == "__main__":
    main()
