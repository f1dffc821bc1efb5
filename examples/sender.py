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
import socket
import struct
import sys
import time
import uuid

import zmq
from zmq.auth import load_certificate

log = logging.getLogger("sender")

QUEUE = 1000  # Messages kept for a daemon that is away.
TURNED_AWAY = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


class Sender:
    """One stream's connection to the daemon. Use it from one thread."""

    def __init__(self, endpoint, stream, key=None, server_key=None, extractor=None, source=None):
        self.dropped = 0  # Vectors that `learn` had no room for, or that the daemon refused.
        self.stream, self.extractor, self.source = stream, extractor, source
        self._last_id, self._reply = 0, None
        self._endpoint, self._ipv6 = endpoint, needs_ipv6(endpoint)
        self._keys = key and (*load_certificate(key), load_certificate(server_key)[0])
        self._connect()

    def learn(self, vector, ref=None):
        """Hand over a vector. Without an id, the daemon replies only if it refuses."""
        if self._send({"op": "learn", "refs": [ref]}, vector):
            self._unconfirmed += 1
        else:
            self.dropped += 1
        self._receive(0)

    def predict(self, vector, timeout=5.0, ref=None):
        """The reply's header, with `labels`, `confidence` and `model`.

        A ref is your own name for the vector, such as a picture's path, by which to label it later.
        """
        self.ask("predict", vector, refs=[ref])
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
        self._disconnect()

    def _connect(self):
        dealer = self._socket = zmq.Context.instance().socket(zmq.DEALER)
        dealer.sndhwm, dealer.linger, dealer.ipv6 = QUEUE, 0, self._ipv6
        if self._keys:
            dealer.curve_publickey, dealer.curve_secretkey, dealer.curve_serverkey = self._keys
        self._monitor = dealer.get_monitor_socket(TURNED_AWAY, f"inproc://{uuid.uuid4()}")
        self._connected_at = time.monotonic()
        self._unconfirmed = 0  # Vectors given to `learn` since the last reply.
        dealer.connect(self._endpoint)

    def _disconnect(self):
        self._socket.disable_monitor()
        self._monitor.close()
        self._socket.close()

    def _send(self, fields, vector):
        if self._is_turned_away() and time.monotonic() > self._connected_at + 1:
            self.dropped += min(self._unconfirmed, QUEUE)
            self._disconnect()  # ZeroMQ does not call again, though the key may be admitted later.
            self._connect()
        payload = b""
        if vector is not None:
            fields = {**fields, "shape": [1, len(vector)], "dtype": "float32"}
            payload = struct.pack(f"<{len(vector)}f", *vector)
        header = {"v": 1, "stream": self.stream, "extractor": self.extractor, **fields}
        header["source"] = self.source
        try:
            self._socket.send_multipart([json.dumps(header).encode(), payload], zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True

    def _is_turned_away(self):
        return bool(self._monitor.poll(0))

    def _receive(self, timeout):
        while self._socket.poll(1000 * timeout):
            timeout = 0
            *_, header, payload = self._socket.recv_multipart()
            header = json.loads(header)
            if header.get("id") == self._last_id:
                self._reply, self._unconfirmed = (header, payload), 0
            elif "id" not in header:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # Ever more rarely.
                    log.warning("%s (%d dropped)", header["error"]["message"], self.dropped)

    def _wait(self, timeout):
        header, _ = self.reply(timeout) or (None, None)
        if header is None:
            cause = "; it does not admit this key" if self._is_turned_away() else ""
            if not self._unconfirmed:
                # A host that lost power closes no connection, and a new one loses no vector.
                self._disconnect()
                self._connect()
            raise TimeoutError(f"no answer from the daemon within {timeout:g} s{cause}")
        if not header["ok"]:
            raise ValueError(header["error"]["message"])
        return header


def needs_ipv6(endpoint):
    """With IPv6 on, ZeroMQ never tries the IPv4 address of a name that has both."""
    try:
        if endpoint.startswith("tcp://"):
            socket.gethostbyname(endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]"))
    except OSError:
        return True
    return False


def argument_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stream")
    parser.add_argument("--to", default="tcp://127.0.0.1:5555", help="default: %(default)s")
    parser.add_argument("--keys", nargs=2, default=(), metavar=("KEY_SECRET", "DAEMON_KEY"))
    parser.add_argument("--extractor", help="what makes the vectors, for the daemon to check")
    parser.add_argument("--source", help="the source model's name, if the daemon has several")
    return parser


def sender_for(arguments):
    names = {"extractor": arguments.extractor, "source": arguments.source}
    return Sender(arguments.to, arguments.stream, *arguments.keys, **names)


def classify_lines(classify):
    """Print an answer for each vector on stdin. A line that cannot be classified is skipped."""
    answered = skipped = False
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                print(json.dumps(classify(as_vector(json.loads(line)))), flush=True)
                answered = True
        except ValueError as error:
            log.warning("Skipped line %d: %s", number, error)
            skipped = True
    if skipped and not answered:
        sys.exit("No line could be classified.")


def as_vector(values):
    numbers = isinstance(values, list) and all(isinstance(x, int | float) for x in values)
    if not numbers or not all(abs(x) < 3.4e38 for x in values):  # False for NaN too.
        raise ValueError("it is not a list of finite numbers")
    return values


def main():
    sender = sender_for(argument_parser(__doc__).parse_args())

    def classify(vector):
        reply = sender.predict(vector)
        (label,), (confidence,) = reply["labels"], reply["confidence"]
        return {"label": label, "confidence": confidence, "model": reply["model"]}

    try:
        classify_lines(classify)
    except TimeoutError as error:
        sys.exit(f"sender: {error}")


if __name__ == "__main__":
    main()
