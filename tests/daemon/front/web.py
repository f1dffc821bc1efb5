"""Requests to the HTTP front, made with the standard library alone."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from socket import create_connection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

HTTP = ("--http", "127.0.0.1:0")
INFER = "/v2/models/source/infer"


class Response(NamedTuple):
    status: int
    body: dict[str, Any]

    def output(self, name):
        (tensor,) = (each for each in self.body["outputs"] if each["name"] == name)
        return np.reshape(tensor["data"], tensor["shape"])


def call(daemon, path=INFER, body=None, headers=(), tls=None):
    place = urlsplit(daemon.http_url).netloc
    options = {"timeout": 60} | ({"context": tls} if tls else {})
    with closing((HTTPSConnection if tls else HTTPConnection)(place, **options)) as connection:
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, dict(headers))
        response = connection.getresponse()
        return Response(response.status, json.loads(response.read()))


def inference(stream, rows, **changes):
    """A request's JSON, with changes to its input."""
    rows = np.asarray(rows)
    tensor = {"name": "rows", "datatype": "FP32", "shape": rows.shape}
    data = {} if "parameters" in changes else {"data": rows.ravel().tolist()}
    return {"parameters": {"stream": stream}, "inputs": [tensor | data | changes]}


def binary(stream, rows, **changes):
    """The body and the headers of a request with a binary tensor."""
    size = {"parameters": {"binary_data_size": rows.nbytes}}
    text = json.dumps(inference(stream, rows, **size | changes)).encode()
    return text + rows.tobytes(), {"Inference-Header-Content-Length": len(text)}


def connect(daemon):
    url = urlsplit(daemon.http_url)
    return create_connection((url.hostname, url.port), timeout=60)
