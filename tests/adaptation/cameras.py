"""Made-up faults of a camera, and ways to compare adapters."""

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import asdict

from streamda import Adapter
from streamda.adaptation.state import AdapterState
from streamda.daemon.storage.checkpoint import with_networks
from streamda.daemon.storage.frames import pack_array, unpack_array


def offset(world, size=1.0, seed=7):
    """Along the classes' own directions, where it misleads a source model most."""
    weights = np.random.default_rng(seed).normal(size=world.classes)
    return (size * (weights - weights.mean()) @ world.means).astype(np.float32)


def accuracy(model, rows, labels):
    return np.mean(model.predict(rows) == labels)


def adapted(world, model, rng, rows=600, **settings):
    """An adapter that has learned a camera with an offset."""
    return Adapter(model, **settings).partial_fit(world.draw(rows, rng)[0] + offset(world))


def leaves(state):
    """A state's values in order, with arrays as bytes, so that == compares two exactly."""
    if isinstance(state, Struct):
        state = asdict(state)
    if isinstance(state, dict):
        return [(name, leaves(value)) for name, value in sorted(state.items())]
    if isinstance(state, list | tuple):
        return [leaves(value) for value in state]
    if hasattr(state, "onnx"):
        return state.onnx
    return state.tobytes() if isinstance(state, np.ndarray) else state


def arrays(state):
    if isinstance(state, Struct):
        state = asdict(state)
    if isinstance(state, dict):
        state = list(state.values())
    if isinstance(state, list | tuple):
        return [array for value in state for array in arrays(value)]
    return [np.asarray(state)] if isinstance(state, np.ndarray | float | np.floating) else []


def learned(adapter):
    return leaves(adapter.state())


def restarted(adapter):
    """The adapter that comes back from the bytes of its state."""
    content = msgpack.encode(adapter.state(), enc_hook=pack_array)
    new = Adapter(adapter.model, adapter.settings)
    new.restore(
        msgpack.decode(content, type=AdapterState, ext_hook=unpack_array, dec_hook=with_networks)
    )
    return new
