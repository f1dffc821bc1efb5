"""What streamda is measured against: an echo, and two loops that a user might write instead.

Each is one process. The loops learn between replies, with streamda's rank and block.
"""

import json
from copy import deepcopy
from multiprocessing.connection import Connection

import numpy as np
import zmq

from streamda import SourceModel
from streamda.arrays import Matrix
from streamda.model.predictor import softmax

RANK, BLOCK, WINDOW = 64, 128, 512


class IncrementalAlignment:
    """scikit-learn's IncrementalPCA, with the alignment folded into the source's classifier."""

    def __init__(self, model: SourceModel) -> None:
        from sklearn.decomposition import IncrementalPCA

        self._pca = IncrementalPCA(RANK)

    def learn(self, model: SourceModel, block: Matrix) -> None:
        source, target = model.axes[:, :RANK], self._pca.partial_fit(block).components_.T
        weights = target @ ((target.T @ source) @ (source.T @ model.weights))
        self._weights = weights.astype(np.float32)
        self._bias = (model.bias - self._pca.mean_ @ weights).astype(np.float32)

    def predict_proba(self, rows: Matrix) -> Matrix:
        return softmax(rows @ self._weights + self._bias)


class RefittedAlignment:
    """skada's SubspaceAlignment, fitted again on the latest rows after every block."""

    def __init__(self, model: SourceModel) -> None:
        from skada import SubspaceAlignment
        from sklearn.linear_model import LogisticRegression

        self._estimator = SubspaceAlignment(LogisticRegression(), RANK, random_state=0)
        self._window = model.sample[:0]

    def learn(self, model: SourceModel, block: Matrix) -> None:
        self._window = np.concatenate([self._window[len(block) - WINDOW :], block])
        unlabelled = np.full(len(self._window), -1)
        self._estimator.fit(
            np.concatenate([model.sample, self._window]),
            np.r_[model.sample_labels, unlabelled],
            sample_domain=np.r_[np.ones(len(model.sample), int), unlabelled],
        )

    def predict_proba(self, rows: Matrix) -> Matrix:
        return self._estimator.predict_proba(rows)


LOOPS = {"IncrementalPCA": IncrementalAlignment, "skada": RefittedAlignment}


def echo(parent: Connection) -> None:
    router = _listen(parent)
    while True:
        router.send_multipart(router.recv_multipart())


def loop(
    parent: Connection, kind: str, model: SourceModel, history: Matrix, ages: dict[str, int]
) -> None:
    """Every stream starts as a copy of one that has learned `history`, part-way into a block."""
    history, veteran = model.standardise(history), LOOPS[kind](model)
    for block in np.split(history, len(history) // BLOCK):
        veteran.learn(model, block)
    learners = {name: deepcopy(veteran) for name in ages}
    blocks = {name: np.array(history[:BLOCK]) for name in ages}
    filled = {name: age % BLOCK for name, age in ages.items()}
    learned = 0

    router = _listen(parent)
    while True:
        sender, header, payload = router.recv_multipart()
        request = json.loads(header)
        if request["op"] != "predict":
            reply = {"streams": {"all": {"rows_learned": learned}}}
            router.send_multipart([sender, json.dumps(reply).encode(), b""])
            continue
        name = request["stream"]
        rows = model.standardise(np.frombuffer(payload, np.float32).reshape(request["shape"]))
        probabilities = learners[name].predict_proba(rows)
        reply = {
            "id": request["id"],
            "labels": probabilities.argmax(1).tolist(),
            "confidence": probabilities.max(1).tolist(),
        }
        router.send_multipart([sender, json.dumps(reply).encode(), b""])
        while len(rows):
            part, rows = rows[: BLOCK - filled[name]], rows[BLOCK - filled[name] :]
            blocks[name][filled[name] : filled[name] + len(part)] = part
            filled[name] = (filled[name] + len(part)) % BLOCK
            if not filled[name]:
                learners[name].learn(model, blocks[name])
                learned += BLOCK


def _listen(parent: Connection) -> zmq.Socket:
    router = zmq.Context.instance().socket(zmq.ROUTER)
    router.bind("tcp://127.0.0.1:0")
    parent.send(router.last_endpoint.decode())
    return router
