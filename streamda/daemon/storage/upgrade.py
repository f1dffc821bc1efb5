"""Turns a checkpoint of an earlier format into today's, one format at a time.

Labels and freezes need the source model too, so `earlier_labels` finishes the job.
"""

import json
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from streamda.adaptation.memory.copies import signatures
from streamda.adaptation.memory.packing import Packed, unpack, unrounded
from streamda.adaptation.memory.rows import Rows
from streamda.adaptation.status import Counts
from streamda.arrays import Indices, Matrix, State
from streamda.daemon.storage.schema import Checkpoint, with_networks
from streamda.monitoring.feed.still import SKETCH, StillState


def from_format_2(checkpoint: State) -> Checkpoint:
    old = checkpoint["state"]
    adapter = old["adapter"]
    earlier = {
        "kept": adapter["labels"].get("kept", ()),
        "numbered": adapter.get("numbered", ()),
        "told_at": old.get("told_at", 0.0),
        "previous": old.get("previous"),
    }
    state = old | {
        "adapter": fitted_from_format_2(adapter) | {"followed": {}},
        "progress": old | {"tuned": (old["tuned_rows"], old["tuned_scene"])},
        "earlier": earlier,
    }
    return msgspec.convert(checkpoint | {"state": state}, Checkpoint, dec_hook=with_networks)


def fitted_from_format_2(old: State) -> State:
    """An adapter's fitted state, from the plain tree of format 2 to that of today's.

    Its versions stay, so it answers as it did. The last alignment is left behind, and the next
    block or label brings a new fit. Its rows all count as distinct, until they leave the memory.
    """
    versions = old["versions"] | {"label_stamps": (0,) * len(old["versions"]["models"])}
    memory, refresher = old["memory"], old["refresher"]
    aligner, rows = refresher["aligner"], refresher["schedule"]["rows"]
    blocks = [unpack(msgspec.convert(each["values"], Packed)) for each in memory["blocks"]]
    older = unpack(msgspec.convert(memory["older"]["values"], Packed))
    return old | {
        "versions": versions,
        "memory": memory
        | {
            "known": signatures(np.concatenate([older, *blocks])),
            "distinct": [np.ones(len(each), np.bool_) for each in blocks],
        },
        "refresher": refresher["trials"]
        | {
            "schedule": refresher["schedule"] | {"rows_with_copies": rows, "deadline": 0},
            "gate": aligner["gate"],
            "basis": aligner["pca"],
            "fit": {"dims": aligner["dims"], "divergence": aligner["divergence"]},
            "adapted": bool(refresher["approved"] or refresher.get("approved_serves")),
            "influence": refresher["guard"]["influence"],
        },
    }


def adapter_from_format_1(old: State) -> State:
    """Rows, labels, counters, the basis, model versions and known scenes all carry over.

    Left behind are `runs` and `outcomes`, which fed a prior and a test that are gone, and what was
    derived for checks that now work otherwise: ADWIN's values, drift's sums for each class, the
    foreign check's waiting rows, and the alignment's gain. The checks gather theirs again.

    Its rows have no refs, so they are learned from, but never offered for review.
    """
    facts, memory, drift = old["facts"], old["scene"]["memory"], old["drift"]
    no_rows, no_labels = memory["kept"][:0], memory["kept_labels"][:0]
    waiting = np.concatenate([no_rows, *old["waiting"]], dtype=np.float32)
    waiting_labels = np.concatenate([no_labels, *old["waiting_labels"]])
    blocks = list(zip(memory["blocks"], memory["steps"], strict=True))
    labelled = [
        (memory["kept"].astype(np.float32), memory["kept_labels"], True),
        *(
            (np.float32(step) * multiples, labels, True)
            for (multiples, step), labels in zip(blocks, memory["block_labels"], strict=True)
        ),
        (waiting, waiting_labels, False),
    ]
    hits = old["scorecard"]["hits"].tolist()
    models = [_with_packed(each, "weights") for each in old["ledger"]["models"]]
    new = {
        "counts": {name: facts[name] for name in Counts.__struct_fields__ if name in facts},
        "blocks": {
            "waiting": {"values": unrounded(waiting)} | _unnamed(waiting),
            "room": old["room"],
            "late": 0,
            "sent": _digests(waiting),
        },
        "memory": {
            "blocks": [_stored(*block) for block in blocks],
            "older": _stored(no_rows.astype(np.int16), 1.0),
            "passed": 0,
        },
        "labels": {},
        "numbered": [_numbered(*each) for each in labelled],
        "feed": {
            "repeats": old["screen"],
            "still": StillState(False, False, 0.0, np.zeros((0, SKETCH), np.float32)),
            "foreign": {"rescaled": old["watch"]["why"], "unrelated": False, "rows": no_rows},
        },
        "drift": drift,
        "scorecard": {
            "agreement": facts["agreement"],
            "labelled_rows": old["scorecard"]["rows"],
            # Output 1 stands for the label, and no digest is negative.
            "scores": {at: (1, *map(int, hit), 0.5) for at, hit in enumerate(hits, -len(hits))},
        },
        "refresher": _refresher(old),
        "versions": old["ledger"] | {"frozen": facts["frozen"], "models": models},
    }
    return dict(_without_numpy_scalars(new))


def _digests(rows: Matrix) -> Indices:
    return Rows.sent(rows, [""] * len(rows)).digests


def _unnamed(rows: Matrix) -> State:
    return {"digests": _digests(rows), "refs": "\0" * len(rows)}


def _stored(multiples: Any, step: float) -> State:
    steps = np.full(len(multiples), step, np.float32)
    return {"values": Packed(multiples, steps)} | _unnamed(np.float32(step) * multiples)


def _with_packed(record: State | None, name: str) -> State | None:
    return record and record | {name: unrounded(record[name])}


def _numbered(rows: Matrix, labels: Indices, standardised: bool) -> tuple[Any, ...]:
    known = labels >= 0
    return rows[known], standardised, _digests(rows[known]), labels[known]


def _refresher(old: State) -> State:
    scene = old["scene"]
    stability, model = scene["stability"], scene["model"]
    gate = scene["gate"] | {"tested": stability["rows"], "ratios": stability["ratios"]}
    aligner = {name: scene[name] for name in ("dims", "divergence")}
    aligner["pca"] = _with_packed(scene["pca"], "factor")
    return {
        "schedule": {name: scene[name] for name in ("rows", "next_refresh", "changed_at")},
        "aligner": aligner | {"gate": gate},
        "guard": scene["verdict"],
        "trials": {"shadow": old["shadow"], "promoted": old["tuned"]},
        "approved": model and (unrounded(model["weights"]), model["bias"]),
    }


def _without_numpy_scalars(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _without_numpy_scalars(value) for name, value in node.items()}
    if isinstance(node, list | tuple):
        return [_without_numpy_scalars(value) for value in node]
    return node.item() if isinstance(node, np.generic) else node


def from_format_1(tree: bytes, tensors: bytes) -> Checkpoint:
    """A checkpoint of 0.1.0 is a tagged JSON tree, whose arrays are in safetensors."""
    content = json.loads(tree)
    state = _rebuild(content["state"], safetensors.numpy.load(tensors))
    names = "received", "answered", "skipped", "unknown", "last_seen"
    state["counts"] = dict(zip(names, state["counts"], strict=True))
    state["tuned_rows"], state["tuned_scene"] = state["tuned"]
    state["adapter"] = adapter_from_format_1(state["adapter"])
    return from_format_2({"stream": content["stream"], "state": state})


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
