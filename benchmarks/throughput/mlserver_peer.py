"""The race's side that runs in MLServer's environment: its model, and a gRPC client to load it.

As a program, it takes MLServer's gRPC address. For each line of standard input, which holds how
many requests to keep under way and for how many seconds, it prints the requests a second.
"""

import asyncio
import sys
from itertools import cycle
from time import perf_counter

import grpc
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.grpc.dataplane_pb2 import ModelInferRequest
from mlserver.types import InferenceRequest, InferenceResponse


class Linear(MLModel):
    """streamda's source model in plain numpy, which is quicker than scikit-learn's runtime."""

    async def load(self) -> bool:
        with np.load("arrays.npz") as saved:
            self._arrays = [saved[name] for name in ("centre", "weights", "bias")]
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        centre, weights, bias = self._arrays
        logits = (NumpyCodec.decode_input(payload.inputs[0]) - centre) @ weights + bias
        odds = np.exp(logits - logits.max(1, keepdims=True))
        table = odds / odds.sum(1, keepdims=True)
        found = {"labels": table.argmax(1), "confidence": table.max(1), "probabilities": table}
        wanted = [output.name for output in payload.outputs or ()] or found
        outputs = [NumpyCodec.encode_output(name, found[name]) for name in wanted]
        return InferenceResponse(model_name=self.name, outputs=outputs)


def _serialised(row: np.ndarray) -> bytes:
    """A request for what ZeroMQ's replies hold."""
    return ModelInferRequest(
        model_name="model",
        inputs=[{"name": "rows", "datatype": "FP32", "shape": [1, len(row)]}],
        outputs=[{"name": "labels"}, {"name": "confidence"}],
        raw_input_contents=[row.tobytes()],
    ).SerializeToString()


async def _load(address: str) -> None:
    requests = cycle(list(map(_serialised, np.load("arrays.npz")["rows"])))
    channel = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

    async def keep_asking(deadline: float) -> int:
        answered = 0
        while perf_counter() < deadline:
            await infer(next(requests))
            answered += 1
        return answered

    for under_way, seconds in map(str.split, sys.stdin):
        deadline = (started := perf_counter()) + float(seconds)
        counts = await asyncio.gather(*(keep_asking(deadline) for _ in range(int(under_way))))
        print(sum(counts) / (perf_counter() - started), flush=True)


if __name__ == "__main__":
    asyncio.run(_load(sys.argv[1]))
