"""Wire version 1: what a request may say, how it is checked, and how it is answered.

A message is an envelope, a JSON header and a payload. `decode` is on the path of every reply,
so a good request costs one typed JSON parse and a view of the payload; only a bad one pays for
a second look at its header.
"""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamda.inputs import REF_CHARACTERS, BadRows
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
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]  # A larger one could not be saved.
RequestId = int | float | ShortText
Ref = Annotated[str, msgspec.Meta(max_length=REF_CHARACTERS, pattern=r"^[^\x00]*$")]
SentLabel = Label | bool | float | None
Rows = NDArray[Any]
Frames = list[Any]  # each bytes, or a zmq.Frame that has not been copied

ACTIONS: tuple[str, ...] = get_args(Action)
_CODES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in _CODES}  # such as "float32"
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
    """Return the refusal that an error amounts to. An unforeseen one is the daemon's fault."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, BadRows):
        return Refusal(error.code, str(error))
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
    seq: Count | None = None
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


class Answers(msgspec.Struct, omit_defaults=True, gc=False):
    """The header of a reply to `predict`. It is encoded in half the time that `ok` takes."""

    v: int
    ok: bool
    labels: list[Label]
    confidence: list[float]
    model: int
    classes: list[Label] | None = None
    id: RequestId | None = None


class Message(NamedTuple):
    request: Request
    payload: bytes = b""


_parse = msgspec.json.Decoder(Request).decode
encode = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode  # numpy's


def split(frames: Frames) -> tuple[Frames, Frames]:
    """Cut what a ROUTER received into the envelope to echo and the body to decode."""
    cut = len(frames) - 2 or 1  # after the routing id
    # A header is never empty, so an empty frame in its place is REQ's delimiter.
    if not len(frames[cut]) and len(frames[cut - 1]):
        cut += 1
    return frames[:cut], frames[cut:]


def decode(body: Frames) -> tuple[Request, Rows]:
    """Check a message's body, and return its header and a view of its rows in their own type.

    Raises a `Refusal` that carries the request's id wherever it can be read. Whether the rows
    suit the model (their width, finite values, known labels) is for the caller to judge.
    """
    try:
        request = _header(body)
        if (op := OPS.get(request.op)) is None:
            raise _not_among("op", request.op, OPS)
        if op.payload == "rows":
            return request, rows_of(request, body[1])
        if request.stream is not None or op.needs_stream:
            check_stream_name(request.stream)
        if request.op == "label" and request.answers is None:
            raise Refusal("bad_labels", 'label needs "answers", as {"a ref": "its class"}')
        if request.op == "control" and request.action not in ACTIONS:
            raise _not_among("action", request.action, ACTIONS)
        if request.op == "export" and request.format not in get_args(Format):
            raise _not_among("format", request.format, get_args(Format))
        check_file_size(len(body[1]))
        return request, NO_ROWS
    except Refusal as refusal:
        raise Refusal(refusal.code, refusal.message, readable_id(body)) from None


def _header(body: Frames) -> Request:
    if len(body) != 2:
        frames = "two frames, a JSON header and a payload (which may be empty)"
        raise Refusal("bad_frames", f"a message ends in {frames}; this one has {len(body)}")
    if len(body[0]) > MAX_HEADER_BYTES:
        raise Refusal("too_large", f"the header is past the limit of {MAX_HEADER_BYTES:,} bytes")
    try:
        request = _parse(body[0])
        version = request.v
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        # Another version may shape its fields otherwise, and then the version is the cause.
        if (version := _loosely(body[0]).get("v", VERSION)) == VERSION:
            raise Refusal("bad_header", f"the header is not a valid request: {error}") from None
    if version != VERSION:
        raise Refusal("bad_version", f'"v" is {version!a:.60}, but this daemon speaks {VERSION}')
    return request


def rows_of(request: Request, payload: Any) -> Rows:
    """Return a view of the rows in a payload, or raise if the request does not describe them."""
    check_stream_name(request.stream)
    count, width = request.shape or (-1, -1)
    if count < 0 or width < 0 or (count and not width):
        found = f"{[count, width]!a:.60}" if request.shape else "missing"
        raise Refusal("bad_shape", f'"shape" is {found}; give [rows, width]')
    if (dtype := DTYPES.get(request.dtype or "")) is None:
        raise _not_among("dtype", request.dtype, DTYPES)
    if count > MAX_ROWS or (count or 1) * width * dtype.itemsize > MAX_PAYLOAD_BYTES:
        limit = f"{MAX_ROWS:,} rows and {MAX_PAYLOAD_BYTES >> 20} MiB"
        raise Refusal("too_large", f"a message holds at most {limit}: send fewer rows at a time")
    if len(payload) != (size := count * width * dtype.itemsize):
        needed = f"shape [{count}, {width}] of {request.dtype} takes {size:,} bytes"
        raise Refusal("bad_payload", f"{needed}, but the payload has {len(payload):,}")
    if request.labels is None and request.op == "teach":
        raise Refusal("bad_labels", 'teach needs "labels", one a row')
    for field, values in ("labels", request.labels), ("refs", request.refs):
        if values is not None and len(values) != count:
            advice = "give one a row, null where unknown"
            raise Refusal("bad_labels", f"{len(values)} {field} for {count} rows: {advice}")
    if request.columns is not None and len(request.columns) != width:
        raise Refusal("bad_shape", f'{len(request.columns)} "columns" for rows of {width} values')
    return np.ndarray((count, width), dtype, payload)


def check_stream_name(name: object) -> str:
    """Return the name if it can name a stream, as any text on one line can."""
    if name is None or name == "":
        problem = 'the request names no stream: add a "stream" that is not empty'
    elif not isinstance(name, str):
        problem = f"a stream's name is a string, not {name!a:.60}"
    elif len(name) > MAX_NAME_LENGTH:
        problem = f"the stream's name has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}"
    elif not name.isprintable() and _NOT_TEXT.search(name):
        problem = f"the stream's name {name!a:.60} holds a control character or broken Unicode"
    else:
        return name
    raise Refusal("bad_stream", problem)


def check_file_size(size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        limit = f"a daemon takes {most >> 20} MiB"
        raise Refusal("too_large", f"the file has {size / 2**20:,.1f} MiB, and {limit}")


def ok(id: RequestId | None, **fields: Any) -> bytes:
    """Return the header of a reply. Its fields are plain data or msgspec Structs."""
    header = {"v": VERSION, "ok": True, **fields}
    if id is not None:
        header["id"] = id
    return encode(header)


def refused(id: RequestId | None, refusal: Refusal) -> bytes:
    """Return the header of an error reply. Without an `id`, the refusal's own is used."""
    error = {"code": refusal.code, "message": refusal.message.encode(errors="replace").decode()}
    return ok(refusal.id if id is None else id, ok=False, error=error)


def readable_id(body: Frames) -> RequestId | None:
    """Return the id of a request that may be malformed, if it has one that can be echoed."""
    id = _loosely(body[0]).get("id") if body else None
    if isinstance(id, str) and len(id) <= MAX_NAME_LENGTH:
        return id.encode(errors="replace").decode()
    return id if type(id) in (int, float) else None


def _loosely(header: Any) -> dict[str, Any]:
    """Return what a forgiving parser makes of a header that the strict one may have refused."""
    try:
        fields = json.loads(bytes(header)[:MAX_HEADER_BYTES].decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _not_among(field: str, value: str | None, choices: Iterable[str]) -> Refusal:
    found = "missing" if value is None else f"{value!a:.60}"
    return Refusal(f"bad_{field}", f'"{field}" is {found}; use one of {", ".join(choices)}')
