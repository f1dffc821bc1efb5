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
from sender import argument_parser, classify_lines, sender_for

log = logging.getLogger("edge")


class Model:
    """An exported model, which knows its own classes and version."""

    def __init__(self, content):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The default pool spins between frames.
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._session, metadata = session, session.get_modelmeta().custom_metadata_map
        self.classes, self.version = json.loads(metadata["classes"]), int(metadata["version"])
        self.extractor, self.width = metadata.get("extractor"), session.get_inputs()[0].shape[1]
        self.digest = hashlib.sha256(content).hexdigest()

    def classify(self, vector):
        if len(vector) != self.width:
            raise ValueError(f"it has {len(vector)} values; the model takes {self.width}")
        features = np.asarray([vector], np.float32)
        (probabilities,) = self._session.run(["probabilities"], {"features": features})[0]
        best = probabilities.argmax()
        confidence = float(probabilities[best])
        return {"label": self.classes[best], "confidence": confidence, "model": self.version}


class Edge:
    def __init__(self, sender, path, share, check_every):
        self._sender, self._path = sender, path
        self._share, self._check_every = share, check_every
        self._model, self._next_check = None, 0.0
        if path.exists():
            self._install(path.read_bytes())

    def classify(self, vector):
        if self._model is None:
            self._fetch_first(vector)
            return self._model.classify(vector)
        if reply := self._sender.reply():
            self._take(*reply)
        answer = self._model.classify(vector)
        if random.random() < self._share:  # Every tenth might always show the same object.
            self._sender.learn(vector)
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + self._check_every
            self._sender.ask("export", have=self._model.digest)
        return answer

    def _fetch_first(self, vector):
        """Raises ValueError if the daemon refuses the vector, so that the next one is tried."""
        while self._model is None:
            try:
                self._sender.predict(vector, timeout=10)  # A stream exists once it has a row.
            except TimeoutError as error:
                log.warning("Waiting for the first model: %s", error)
                continue
            self._sender.ask("export")
            if reply := self._sender.reply(timeout=10):
                self._take(*reply)
                if self._model is None:
                    sys.exit("edge: there is no model to start with")

    def _take(self, header, content):
        if not header["ok"]:
            log.warning("No new model: %s", header["error"]["message"])
        elif content and self._install(content):
            log.info("Now on version %d, the %s model.", header["model"], header["kind"])
            try:
                save(self._path, content)
            except OSError as error:
                log.warning("It will not outlast a restart: %s", error)

    def _install(self, content):
        """Swap a model in, unless it is damaged or was made for other vectors than ours."""
        try:
            model = Model(content)
        except Exception as error:  # onnxruntime's errors have no narrower base
            log.warning("Refused a model that does not load: %s", error)
            return False
        held, ours = self._model, self._sender.extractor
        if held and model.width != held.width:
            cause = f"it takes {model.width} values, not {held.width}"
        elif (held or ours) and model.extractor not in (ours, held and held.extractor):
            cause = f"it is for the extractor {model.extractor!r}, not {ours!r}"
        else:
            # From now on, a daemon for another extractor refuses our vectors too.
            self._model, self._sender.extractor = model, ours or model.extractor
            return True
        log.warning("Refused a model: %s. To start afresh, delete %s.", cause, self._path)
        return False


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
    sender = sender_for(arguments)
    edge = Edge(sender, arguments.model, arguments.share, arguments.check_every)
    classify_lines(edge.classify)
    sender.close(timeout=2)


if __name__ == "__main__":
    main()
