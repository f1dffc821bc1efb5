"""Classify on the device, and let the daemon do the learning.

Needs onnxruntime, pyzmq and sender.py beside it, but not streamda. It reads one JSON list of
numbers a line and prints one prediction a line:

    python edge.py gate-3 --model gate-3.onnx < vectors.jsonl

Only the very first start waits for the daemon. From then on the file holds the latest model.
"""

import hashlib
import json
import logging
import os
import random
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from sender import Sender, argument_parser, vectors

log = logging.getLogger("edge")


class Model:
    """An exported model, which knows its own classes and version."""

    def __init__(self, content):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The default pool spins between frames.
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.classes, self.version = json.loads(metadata["classes"]), int(metadata["version"])
        self.digest = hashlib.sha256(content).hexdigest()

    def classify(self, vector):
        features = np.asarray([vector], np.float32)
        (probabilities,) = self._session.run(["probabilities"], {"features": features})[0]
        best = probabilities.argmax()
        confidence = float(probabilities[best])
        return {"label": self.classes[best], "confidence": confidence, "model": self.version}


class Edge:
    def __init__(self, sender, path, share, check_every):
        self._sender, self._path = sender, path
        self._share, self._check_every = share, check_every
        self._model = Model(path.read_bytes()) if path.exists() else None
        self._next_check = 0.0

    def classify(self, vector):
        if self._model is None:
            self._fetch_first(vector)
        elif random.random() < self._share:  # Every tenth might always show the same object.
            self._sender.learn(vector)
        if reply := self._sender.reply():
            self._take(*reply)
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + self._check_every
            self._sender.ask("export", have=self._model.digest)
        return self._model.classify(vector)

    def _fetch_first(self, vector):
        self._sender.learn(vector)  # A stream exists, and can be exported, once it has a row.
        self._sender.ask("export")
        while not (reply := self._sender.reply(timeout=10)):
            log.warning("Waiting for the daemon's first model.")
            self._sender.ask("export")
        self._take(*reply)
        if self._model is None:
            sys.exit("edge: there is no model to start with")

    def _take(self, header, content):
        if not header["ok"]:
            log.warning("No new model: %s", header["error"]["message"])
        elif content:
            self._model = Model(content)
            log.info("Now on version %d, the %s model.", header["model"], header["kind"])
            try:
                save(self._path, content)
            except OSError as error:
                log.warning("It will not outlast a restart: %s", error)


def save(path, content):
    """A power cut leaves the old file or the new one, never half of either."""
    draft = path.with_name(path.name + ".part")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--model", type=Path, required=True, help="where the latest model is kept")
    parser.add_argument("--share", type=float, default=0.1, help="of rows to send (%(default)s)")
    parser.add_argument(
        "--check-every", type=float, default=30, help="seconds between updates (%(default)s)"
    )
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(name)s: %(message)s")
    sender = Sender(arguments.to, arguments.stream, *arguments.keys)
    edge = Edge(sender, arguments.model, arguments.share, arguments.check_every)
    for vector in vectors(sys.stdin):
        print(json.dumps(edge.classify(vector)), flush=True)
    sender.close(timeout=2)


if __name__ == "__main__":
    main()
