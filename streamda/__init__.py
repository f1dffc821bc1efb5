"""Keeps one classifier accurate on every camera of a fleet, without new labels."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamda.adaptation.adapter import Adapter
    from streamda.client.client import Client
    from streamda.model.source import SourceModel
    from streamda.refitting.fleet import refit
    from streamda.subspace.estimator import SubspaceAlignment

__version__ = "0.3.0"
__all__ = ["Adapter", "Client", "SourceModel", "SubspaceAlignment", "refit"]

# Loaded on first use, so that a camera that imports Client pays for nothing else.
_HOMES = {
    "Adapter": "adaptation.adapter",
    "Client": "client.client",
    "SourceModel": "model.source",
    "SubspaceAlignment": "subspace.estimator",
    "refit": "refitting.fleet",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamda' has no attribute {name!r}")
    if not find_spec(f"streamda.{_HOMES[name].partition('.')[0]}"):
        raise ImportError(
            f"{name} is not in streamda-client; uninstall that, and install the whole of streamda "
            "from its repository"
        )
    return getattr(import_module(f"streamda.{_HOMES[name]}"), name)
