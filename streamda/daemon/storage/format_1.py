"""Reads the checkpoints of 0.1.0: a tagged JSON tree, whose arrays are in safetensors."""

import json
from typing import Any

import safetensors.numpy

from streamda.arrays import State
from streamda.daemon.storage.upgrade import adapter_from_format_1


def decode(tree: bytes, tensors: bytes) -> State:
    """The checkpoint as the plain tree that format 2 would hold."""
    content = json.loads(tree)
    state = _rebuild(content["state"], safetensors.numpy.load(tensors))
    names = "received", "answered", "skipped", "unknown", "last_seen"
    state["counts"] = dict(zip(names, state["counts"], strict=True))
    state["tuned_rows"], state["tuned_scene"] = state["tuned"]
    state["adapter"] = adapter_from_format_1(state["adapter"])
    return {"stream": content["stream"], "state": state}


def _rebuild(node: Any, arrays: dict[str, Any]) -> Any:
    # Each array is popped, so that a small file cannot ask for many copies of one.
    match node:
        case list():
            return [_rebuild(value, arrays) for value in node]
        case {"dict": dict(items)}:
            return {key: _rebuild(value, arrays) for key, value in items.items()}
        case {"bytes": key}:
            return arrays.pop(key).tobytes()
        case {"transposed": key}:
            return arrays.pop(key).T
        case {"array": key}:
            return arrays.pop(key)
        case {"scalar": key}:
            return arrays.pop(key).item()
    return node
