"""What can be asked of a daemon, and by whom."""

from typing import Literal, NamedTuple

Role = Literal["camera", "labeller", "operator", "daemon"]


class Op(NamedTuple):
    """Who may ask for an op, what it carries, and how the server treats it."""

    roles: tuple[Role, ...] = ()  # An operator may ask for any op.
    needs_stream: bool = True
    payload: Literal["rows", "model", "checkpoint"] | None = None
    follows_rows: bool = False  # whether it waits for the earlier rows to be learned
    opens_stream: bool = False  # whether it creates a stream that the daemon does not hold


_CAMERA: tuple[Role, ...] = ("camera",)
_LABELLER: tuple[Role, ...] = ("labeller",)

OPS = {
    "predict": Op(_CAMERA, payload="rows", opens_stream=True),
    "learn": Op(_CAMERA, payload="rows", opens_stream=True),
    "sync": Op(_CAMERA + _LABELLER, needs_stream=False, follows_rows=True),
    "hello": Op(_CAMERA + _LABELLER, needs_stream=False),
    "status": Op(_CAMERA + _LABELLER, needs_stream=False),
    "report": Op(_CAMERA, opens_stream=True),
    "export": Op(_CAMERA, follows_rows=True),
    "control": Op(follows_rows=True),
    "refs": Op(_CAMERA + _LABELLER, follows_rows=True),
    "review": Op(_LABELLER, follows_rows=True),
    "audit": Op(_LABELLER, follows_rows=True),
    "label": Op(_LABELLER, follows_rows=True),
    "teach": Op(_LABELLER, payload="rows", follows_rows=True, opens_stream=True),
    "labelled": Op(_LABELLER, follows_rows=True),
    "labels": Op(_LABELLER, follows_rows=True),
    "kept": Op(_CAMERA + _LABELLER, follows_rows=True),
    "embed": Op(_CAMERA + _LABELLER, payload="rows"),
    "backbone": Op(_CAMERA + _LABELLER),
    "history": Op(_CAMERA + _LABELLER),
    "classes": Op(_LABELLER, needs_stream=False),
    "examples": Op(follows_rows=True),
    "source": Op(needs_stream=False),
    "rollout": Op(needs_stream=False, payload="model"),
    "checkpoint": Op(follows_rows=True),
    "adopt": Op(payload="checkpoint", opens_stream=True),
}
