"""Wire version 1: what a request may say, how it is checked, and how it is answered.

A message is an envelope, a JSON header and a payload. `decode` is on the path of every reply,
so a good request costs one typed JSON parse and a view of the payload; only a bad one pays for
a second look at its header.
"""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamda.inputs import REF_CHARACTERS
from streamda.inputs import Label as Label
from streamda.wire.cameras import CameraReport
from streamda.wire.ops import OPS

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"

MAX_HEADER_BYTES = 1 << 20  # Room for a label on each of MAX_ROWS rows.
MAX_PAYLOAD_BYTES = 32 << 20
MAX_FILE_BYTES = 60 << 20  # of a stream's checkpoint, or of a source model in one message
PART_BYTES = 2 << 20  # of a model that travels in parts, so that a slow link causes no time-out
MAX_MODEL_BYTES = 160 << 20
MAX_ROWS = 16_384
MAX_NAME_LENGTH = 256
# ZeroMQ cuts a peer off without a word past its own limit, so that one stays well above ours.
MAX_FRAME_BYTES = 2 * MAX_PAYLOAD_BYTES

# The message of the one refusal after which the same request may simply be sent again.
INBOX_FULL = "too many requests wait for an answer; read some replies, and send this one again"

Action = Literal["freeze", "resume", "reset", "rollback", "tune", "forget"]
Format = Literal["onnx", "arrays"]
# Short, because the daemon keeps a client's name, and queues an id with each unread reply.
ShortText = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
Count = Annotated[int, msgspec.Meta(ge=0)]
RequestId = int | float | ShortText
Ref = Annotated[str, msgspec.Meta(max_length=REF_CHARACTERS, pattern=r"^[^\x00]*$")]
SentLabel = Label | bool | float | None
Rows = NDArray[Any]
Frame = TypeVar("Frame", bound=Any)  # bytes, or a zmq.Frame that has not been copied

ACTIONS: tuple[str, ...] = get_args(Action)
FORMATS: tuple[str, ...] = get_args(Format)
DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        *("float16", "float32", "float64"),
        *("int8", "int16", "int32", "int64"),
        *("uint8", "uint16", "uint32", "uint64"),
    )
}
NO_ROWS: Rows = np.empty((0, 0), np.float32)

# Control characters, line separators and lone surrogates: each breaks a log line or a scrape.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Refusal(ValueError):
    """A request that changed nothing: a `code` for programs and a `message` for people."""

    def __init__(self, code: str, message: str, id: RequestId | None = None) -> None:
        super().__init__(code, message, id)
        self.code, self.message, self.id = code, message, id

    def __str__(self) -> str:
        return self.message


def as_refusal(error: Exception) -> Refusal:
    """The error itself if it is a refusal. Any other is a fault of the daemon's."""
    if isinstance(error, Refusal):
        return error
    return Refusal("internal", f"the daemon failed on this request: {error!r}")


def unknown_stream(name: str) -> Refusal:
    return Refusal(
        "unknown_stream", f"there is no stream called {name!r}; `streamda status` lists them"
    )


class Request(msgspec.Struct, omit_defaults=True, gc=False):
    """A request's header. Fields that this version does not know are ignored."""

    v: int
    op: str
    stream: str | None = None
    shape: tuple[int, int] | None = None
    dtype: str | None = None
    id: RequestId | None = None
    columns: list[int | str] | None = None
    labels: list[SentLabel] | None = None
    refs: list[Ref | int | None] | None = None
    client: ShortText | int | None = None
    seq: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    extractor: str | None = None
    source: ShortText | None = None
    action: str | None = None
    format: str = "onnx"
    have: str | None = None
    n: Count = 20
    keep: bool = True
    number: Count = 0
    answers: dict[Ref, SentLabel] | None = None
    seen: dict[Ref, list[Label | None]] | None = None
    fingerprint: ShortText | None = None
    streams: list[ShortText] | None = None
    dry_run: bool = False
    first_row: Count | None = None
    set_aside: bool = True
    stand_in: bool = False
    part: Count = 0
    more: bool = False
    decided_at: Annotated[float, msgspec.Meta(ge=0, le=1e10)] | None = None
    old_name: ShortText | None = None
    offset: Count | None = None
    learn: bool = True
    camera: CameraReport | None = None
    names: list[Label] | None = None
    changes: list[tuple[Count, Label | None, Label, bool]] | None = None
    probabilities: bool = False


class Message(NamedTuple):
    request: Request
    payload: bytes


_parse = msgspec.json.Decoder(Request).decode
encode = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode  # numpy's


def split(frames: list[Frame]) -> tuple[list[Frame], list[Frame]]:
    """Cut what a ROUTER received into the envelope to echo and the body to decode."""
    cut = len(frames) - 2 or 1  # after the routing id
    # A header is never empty, so an empty frame in its place is REQ's delimiter.
    if not len(frames[cut]) and len(frames[cut - 1]):
        cut += 1
    return frames[:cut], frames[cut:]


def decode(body: Sequence[Any]) -> tuple[Request, Rows]:
    """Check a message's body, and return its header and a view of its rows in their own type.

    Raises a `Refusal` that carries the request's id wherever it can be read. Whether the rows
    suit the model (their width, finite values, known labels) is for the caller to judge.
    """
    try:
        request = _header(body)
        if (op := OPS.get(request.op)) is None:
            raise not_among("op", request.op, list(OPS))
        if op.payload == "rows":
            return request, rows_of(request, body[1])
        _check_command(request)
        check_file_size(len(body[1]))
        return request, NO_ROWS
    except Refusal as refusal:
        raise Refusal(refusal.code, refusal.message, readable_id(body)) from None


def check_stream_name(name: object) -> str:
    """Any text on one line is a stream's name."""
    if name is None or name == "":
        raise Refusal("bad_stream", 'the request names no stream: add a "stream" that is not empty')
    if not isinstance(name, str):
        raise Refusal("bad_stream", f"a stream's name is a string, not {_quoted(name)}")
    if len(name) > MAX_NAME_LENGTH:
        raise Refusal(
            "bad_stream",
            f"the stream's name has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}",
        )
    if not name.isprintable() and _NOT_TEXT.search(name):
        raise Refusal(
            "bad_stream",
            f"the stream's name {_quoted(name)} holds a control character or broken Unicode",
        )
    return name


def check_file_size(size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        limit = f"a daemon takes {most >> 20} MiB"
        raise Refusal("too_large", f"the file has {size / 2**20:,.1f} MiB, and {limit}")


def ok(id: RequestId | None, **fields: Any) -> bytes:
    """The header of a successful reply. Fields are plain data or msgspec Structs."""
    return _reply(id, {"v": VERSION, "ok": True, **fields})


def refused(id: RequestId | None, refusal: Refusal) -> bytes:
    """The header of an error reply. Without an `id`, the one that `decode` could read is used."""
    error = {"code": refusal.code, "message": refusal.message.encode(errors="replace").decode()}
    return _reply(refusal.id if id is None else id, {"v": VERSION, "ok": False, "error": error})


def _reply(id: RequestId | None, header: dict[str, Any]) -> bytes:
    if id is not None:
        header["id"] = id
    return encode(header)


def _header(body: Sequence[Any]) -> Request:
    if len(body) != 2:
        raise Refusal(
            "bad_frames",
            "a message ends in two frames, a JSON header and a payload (which may be empty); "
            f"this one has {len(body)}",
        )
    if len(body[0]) > MAX_HEADER_BYTES:
        raise Refusal(
            "too_large", f"the header has {len(body[0]):,} bytes; the limit is {MAX_HEADER_BYTES:,}"
        )
    try:
        request = _parse(body[0])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        # Another version may shape its fields otherwise, and then the version is the cause.
        _check_version(_loosely(body[0]).get("v", VERSION))
        raise Refusal("bad_header", f"the header is not a valid request: {error}") from None
    _check_version(request.v)
    return request


def _check_version(version: object) -> None:
    if version != VERSION:
        raise Refusal(
            "bad_version", f'"v" is {_quoted(version)}; this daemon speaks wire version {VERSION}'
        )


def check_shape(request: Request) -> tuple[int, int, np.dtype[Any]]:
    """The number, width and type of the rows that a request announces, if they are legal."""
    check_stream_name(request.stream)
    if request.shape is None:
        raise Refusal("bad_shape", f'{request.op} needs a "shape", as [rows, width]')
    count, width = request.shape
    if count < 0 or width < 0 or (count and not width):
        raise Refusal("bad_shape", f'"shape" is {_quoted([count, width])}; give [rows, width]')
    dtype = DTYPES.get(request.dtype or "")
    if dtype is None:
        raise not_among("dtype", request.dtype, list(DTYPES))
    if count > MAX_ROWS or (count or 1) * width * dtype.itemsize > MAX_PAYLOAD_BYTES:
        raise Refusal(
            "too_large",
            f"shape {_quoted([count, width])} is past the limit of {MAX_ROWS:,} rows and "
            f"{MAX_PAYLOAD_BYTES >> 20} MiB a message: send fewer rows at a time",
        )
    return count, width, dtype


def rows_of(request: Request, payload: Any) -> Rows:
    """A view of the rows in a payload, or a Refusal if the request does not describe them."""
    count, width, dtype = check_shape(request)
    if len(payload) != (size := count * width * dtype.itemsize):
        raise Refusal(
            "bad_payload",
            f"shape [{count}, {width}] of {request.dtype} takes {size:,} bytes, "
            f"but the payload has {len(payload):,}",
        )
    if request.labels is not None:
        _check_one_a_row("labels", request.labels, count)
    elif request.op == "teach":
        raise Refusal("bad_labels", 'teach needs "labels", one a row')
    if request.refs is not None:
        _check_one_a_row("refs", request.refs, count)
    if request.columns is not None and len(request.columns) != width:
        raise Refusal("bad_shape", f'{len(request.columns)} "columns" for rows of {width} values')
    return np.ndarray((count, width), dtype, payload)


def _check_one_a_row(field: str, values: Sequence[object], rows: int) -> None:
    if len(values) != rows:
        raise Refusal(
            "bad_labels",
            f"{len(values)} {field} for {rows} rows: give one a row, null where unknown",
        )


def _check_command(request: Request) -> None:
    if request.stream is not None or OPS[request.op].needs_stream:
        check_stream_name(request.stream)
    if request.op == "label" and request.answers is None:
        raise Refusal("bad_labels", 'label needs "answers", as {"a ref": "its class"}')
    if request.op == "control" and request.action not in ACTIONS:
        raise not_among("action", request.action, ACTIONS)
    if request.op == "export" and request.format not in FORMATS:
        raise not_among("format", request.format, FORMATS)


def not_among(field: str, value: str | None, choices: Sequence[str]) -> Refusal:
    found = "missing" if value is None else _quoted(value)
    return Refusal(f"bad_{field}", f'"{field}" is {found}; use one of {", ".join(choices)}')


def _quoted(value: object) -> str:
    """A sender's value, short and in plain ASCII, to be named in an error."""
    text = ascii(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _loosely(header: Any) -> dict[str, Any]:
    """What a forgiving parser makes of a header that the strict one refused."""
    if len(header) > MAX_HEADER_BYTES:
        return {}
    try:
        fields = json.loads(bytes(header).decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def readable_id(body: Sequence[Any]) -> RequestId | None:
    id = _loosely(body[0]).get("id") if body else None
    if isinstance(id, str) and len(id) <= MAX_NAME_LENGTH:
        return id.encode(errors="replace").decode()
    return id if type(id) in (int, float) else None
