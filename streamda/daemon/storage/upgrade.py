"""Turns a checkpoint of an earlier format into a plain tree with today's fields.

Fields that are gone may stay in the tree, since decoding ignores them. Labels and freezes need the
source model too, so `earlier_labels` finishes the job.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy
from msgspec import convert

from streamda.adaptation.memory.memory import signatures
from streamda.adaptation.memory.packing import Packed, pack, unrounded
from streamda.adaptation.memory.rows import Rows, StoredRows
from streamda.arrays import Matrix, State
from streamda.monitoring.feed.still import SKETCH, StillState


def from_format_2(checkpoint: State) -> State:
    """Return a tree of format 3. The stream answers as it did, until its next block or label.

    Its rows all count as distinct, until they leave the memory.
    """
    state = checkpoint["state"]
    adapter = state["adapter"]
    memory, refresher, versions = adapter["memory"], adapter["refresher"], adapter["versions"]
    aligner, schedule = refresher["aligner"], refresher["schedule"]
    stored = convert([memory["older"], *memory["blocks"]], list[StoredRows])
    memory["known"] = signatures(Rows.unpacked(*stored).values)
    memory["distinct"] = [np.ones(len(block.digests), np.bool_) for block in stored[1:]]
    versions["label_stamps"], adapter["followed"] = [0] * len(versions["models"]), {}
    adapter["refresher"] = refresher["trials"] | {
        "schedule": schedule | {"rows_with_copies": schedule["rows"], "deadline": 0},
        "gate": aligner["gate"],
        "basis": aligner["pca"],
        "fit": {"dims": aligner["dims"], "divergence": aligner["divergence"]},
        "adapted": bool(refresher["approved"] or refresher.get("approved_serves")),
        "influence": refresher["guard"]["influence"],
    }
    state["progress"] = state | {"tuned": (state["tuned_rows"], state["tuned_scene"])}
    state["earlier"] = adapter["labels"] | {key: state.get(key) for key in ("told_at", "previous")}
    return checkpoint


def from_format_1(tree: bytes, tensors: bytes) -> State:
    """Return a tree of format 2. That of 0.1.0 is tagged JSON, with its arrays in safetensors."""
    checkpoint: State = json.loads(tree)
    state = _rebuild(checkpoint["state"], safetensors.numpy.load(tensors))
    names = "received", "answered", "skipped", "unknown", "last_seen"
    state["counts"] = dict(zip(names, state["counts"], strict=True))
    state["tuned_rows"], state["tuned_scene"] = state["tuned"]
    state["adapter"] = _adapter_in_format_2(state["adapter"])
    return checkpoint | {"state": state}


def _adapter_in_format_2(old: State) -> State:
    """Rows, labels, counters, the basis, model versions and known scenes all carry over.

    Its rows have no refs, so they are learned from, but never offered for review.
    """
    facts, scene, memory = old["facts"], old["scene"], old["scene"]["memory"]
    kept, stability = memory["kept"], scene["stability"]
    raw = np.concatenate([kept[:0], *old["waiting"]], dtype=np.float32)
    waiting, steps = _unnamed(raw, unrounded), map(np.float32, memory["steps"])
    blocks = [block * step for block, step in zip(memory["blocks"], steps, strict=True)]
    stored = np.concatenate([kept, *blocks], dtype=np.float32)
    outputs = [memory["kept_labels"], *memory["block_labels"], *old["waiting_labels"]]
    for model in filter(None, old["ledger"]["models"]):
        model["weights"] = unrounded(model["weights"])
    if scene["pca"]:
        scene["pca"]["factor"] = unrounded(scene["pca"]["factor"])
    # In these scores, output 1 stands for the label, and no digest is negative.
    hits = enumerate(old["scorecard"]["hits"].tolist(), -len(old["scorecard"]["hits"]))
    gate = scene["gate"] | {"tested": stability["rows"], "ratios": stability["ratios"]}
    return {
        "counts": facts,
        "blocks": {"waiting": waiting, "room": old["room"], "late": 0, "sent": waiting.digests},
        "memory": {"blocks": list(map(_unnamed, blocks)), "older": _unnamed(raw[:0])},
        "labels": {"numbered": (stored, raw, np.concatenate(outputs))},
        "feed": {
            "repeats": old["screen"],
            "still": StillState(False, False, 0.0, np.zeros((0, SKETCH), np.float32)),
            "foreign": {"rescaled": old["watch"]["why"], "unrelated": False, "rows": kept[:0]},
        },
        "drift": old["drift"],
        "scorecard": {
            "agreement": facts["agreement"],
            "labelled_rows": old["scorecard"]["rows"],
            "scores": {place: (1, *map(int, hit), 0.5) for place, hit in hits},
        },
        "refresher": {
            "schedule": scene,
            "aligner": scene | {"gate": gate},
            "guard": scene["verdict"],
            "trials": {"shadow": old["shadow"], "promoted": old["tuned"]},
            "approved": scene["model"],
        },
        "versions": old["ledger"] | {"frozen": facts["frozen"]},
    }


def _unnamed(rows: Matrix, packed: Callable[[Matrix], Packed] = pack) -> StoredRows:
    return Rows.sent(rows, [""] * len(rows)).stored_as(packed(rows))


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
