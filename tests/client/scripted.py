"""A ROUTER that a test scripts, for the faults that a real daemon does not show on demand."""

import json
import threading

import zmq


class ScriptedDaemon:
    """Answers each request with what `script(request)` returns: a list of reply headers."""

    def __init__(self, script=None, endpoint="tcp://127.0.0.1:*"):
        self.script = script or (lambda request: [answer(request)])
        self.requests = []
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.linger = 0
        self._socket.sndhwm = 0
        self._socket.ipv6 = "[" in endpoint
        self._socket.bind(endpoint)
        self.endpoint = self._socket.last_endpoint.decode()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def rows(self, op):
        return sum(request["shape"][0] for request in self.requests if request["op"] == op)

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self._context.destroy()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def _serve(self):
        while not self._stopping.is_set():
            if self._socket.poll(10):
                *envelope, header, payload = self._socket.recv_multipart()
                request = json.loads(header) | {"payload": payload}
                self.requests.append(request)
                for reply in self.script(request):
                    self._socket.send_multipart([*envelope, json.dumps(reply).encode(), b""])


def answer(request, label=None):
    """A good reply, which calls every row by its stream's name unless told otherwise."""
    rows = request.get("shape", [0])[0]
    labels = [label or request.get("stream")] * rows
    fields = {"labels": labels, "confidence": [1.0] * rows, "model": 0, "message": "done"}
    return {"v": 1, "ok": True, "id": request["id"], **fields}


def refusal(request, code):
    return {"v": 1, "ok": False, "id": request["id"], "error": {"code": code, "message": code}}


def unused_endpoint():
    with ScriptedDaemon() as daemon:
        return daemon.endpoint
