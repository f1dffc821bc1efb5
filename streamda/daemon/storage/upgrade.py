"""Turns an adapter's state of an earlier format into today's."""

from typing import Any

import msgspec
import numpy as np

from streamda.adaptation.state import AdapterState, Counts
from streamda.arrays import State


def adapter_from_format_1(old: State) -> AdapterState:
    """Only `runs` is left behind: it fed a prior over classes that no longer exists."""
    facts, memory, drift = old["facts"], old["scene"]["memory"], old["drift"]
    no_rows, no_labels = memory["kept"][:0], memory["kept_labels"][:0]
    waiting = {
        "rows": np.concatenate([no_rows, *old["waiting"]], dtype=np.float32),
        "labels": np.concatenate([no_labels, *old["waiting_labels"]]),
    }
    blocks = zip(memory["blocks"], memory["steps"], memory["block_labels"], strict=True)
    new = {
        "counts": {name: facts[name] for name in Counts.__struct_fields__ if name in facts},
        "blocks": {"waiting": waiting, "room": old["room"]},
        "memory": [
            {"multiples": multiples, "step": step, "labels": labels}
            for multiples, step, labels in blocks
        ],
        "labelled": {"rows": memory["kept"], "labels": memory["kept_labels"]},
        "feed": {"repeats": old["screen"], "foreign": old["watch"]},
        "drift": drift | {"adwin": drift["adwin"]["values"]},
        "scorecard": {
            "agreement": facts["agreement"],
            "labelled_rows": old["scorecard"]["rows"],
            "hits": old["scorecard"]["hits"],
        },
        "refresher": _refresher(old),
        "versions": old["ledger"] | {"frozen": facts["frozen"]},
    }
    return msgspec.convert(_without_numpy_scalars(new), AdapterState)


def _refresher(old: State) -> State:
    scene = old["scene"]
    stability, model = scene["stability"], scene["model"]
    gate = scene["gate"] | {"tested": stability["rows"], "ratios": stability["ratios"]}
    aligner = {name: scene[name] for name in ("pca", "dims", "alignment", "divergence")}
    return {
        "schedule": {name: scene[name] for name in ("rows", "next_refresh", "changed_at")},
        "aligner": aligner | {"gate": gate},
        "guard": scene["verdict"] | {"outcomes": scene["outcomes"]},
        "trials": {"shadow": old["shadow"], "promoted": old["tuned"]},
        "approved": model and (model["weights"], model["bias"]),
    }


def _without_numpy_scalars(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _without_numpy_scalars(value) for name, value in node.items()}
    if isinstance(node, list | tuple):
        return [_without_numpy_scalars(value) for value in node]
    return node.item() if isinstance(node, np.generic) else node
