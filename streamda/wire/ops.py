"""What can be asked of a daemon, and by whom."""

from typing import Literal, NamedTuple

Role = Literal["camera", "labeller", "operator", "daemon"]


class Op(NamedTuple):
    roles: tuple[Role, ...] = ()  # that may ask it, beside an operator
    needs_stream: bool = True
    has_rows: bool = False  # in its payload; such an op also opens its stream
    follows_rows: bool = False  # it is about rows that may still wait to be learned


_CAMERA: tuple[Role, ...] = ("camera",)
_LABELLER: tuple[Role, ...] = ("labeller",)

OPS = {
    "predict": Op(_CAMERA, has_rows=True),
    "learn": Op(_CAMERA, has_rows=True),
    "sync": Op(_CAMERA + _LABELLER, needs_stream=False),
    "hello": Op(_CAMERA + _LABELLER, needs_stream=False),
    "status": Op(_CAMERA + _LABELLER, needs_stream=False),
    "export": Op(_CAMERA),
    "control": Op(),
    "refs": Op(_CAMERA + _LABELLER, follows_rows=True),
    "review": Op(_LABELLER, follows_rows=True),
    "label": Op(_LABELLER, follows_rows=True),
    "teach": Op(_LABELLER, has_rows=True),
    "labelled": Op(_LABELLER, follows_rows=True),
}
