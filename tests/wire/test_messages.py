import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamda.daemon.counters import CODES
from streamda.wire import messages
from streamda.wire.messages import Refusal, check_stream_name, decode, ok, refused, split

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

GOOD = {"v": 1, "op": "predict", "stream": "gate", "shape": [2, 3], "dtype": "float32", "id": 7}
FIELDS = sorted(messages.Request.__struct_fields__)
any_text = st.text(st.characters(), max_size=12)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=2),
    max_leaves=4,
)


def body(payload=bytes(24), **changes):
    header = {name: value for name, value in (GOOD | changes).items() if value is not ...}
    return [json.dumps(header).encode(), payload]


def error_reply(frames):
    """The reply to a body that is refused, as any JSON parser reads it; else None."""
    try:
        decode(frames)
    except Refusal as refusal:
        reply = json.loads(refused(None, refusal).decode())
        assert reply["ok"] is False
        assert 10 < len(reply["error"]["message"]) < 300
        return reply
    return None


@pytest.mark.parametrize(
    ("frames", "envelope"),
    [
        ([b"peer", b"{}", b""], 1),  # DEALER
        ([b"peer", b"", b"{}", b"rows"], 2),  # REQ
        ([b"proxy", b"peer", b"", b"{}", b""], 3),
        ([b"peer", b"{}"], 1),  # The rest lack a frame, or have an empty header.
        ([b"peer", b"", b"{}"], 2),
        ([b"proxy", b"peer", b"", b"{}"], 3),
        ([b"peer", b"", b""], 2),
        ([b"peer", b"", b"", b"rows"], 2),
    ],
)
def test_the_routing_id_and_the_delimiter_always_stay_in_the_envelope(frames, envelope):
    assert split(frames) == (frames[:envelope], frames[envelope:])


@pytest.mark.parametrize(
    ("frames", "code", "cause"),
    [
        (body()[:1], "bad_frames", "this one has 1"),
        (body(v=2, shape="later"), "bad_version", "is 2"),
        (body(v=...), "bad_header", "`v`"),
        (body(op="guess"), "bad_op", "'guess'"),
        (body(stream=...), "bad_stream", "names no stream"),
        (body(stream="a" * 257), "bad_stream", "257 characters"),
        (body(stream="a\nb"), "bad_stream", "control character"),
        (body(stream="a\ud800"), "bad_header", "not a valid request"),
        (body(shape=...), "bad_shape", "[rows, width]"),
        (body(shape=[6]), "bad_header", "shape"),
        (body(shape=[-2, -3]), "bad_shape", "[-2, -3]"),
        (body(shape=[2, 4]), "bad_payload", "32 bytes, but the payload has 24"),
        (body(shape=[10**30, 3]), "too_large", "fewer rows"),
        (body(b"", shape=[0, 10**30]), "too_large", "32 MiB"),
        (body(dtype="object"), "bad_dtype", "float16, float32"),
        (body(labels=["a"]), "bad_labels", "1 labels for 2 rows"),
        (body(client="c" * 257), "bad_header", "client"),
        (body(seq=-1), "bad_header", "seq"),
        (body(number=2**64), "bad_header", "number"),
        (body(op="control", action="explode"), "bad_action", "freeze"),
        (body(op="export", format="pickle"), "bad_format", "onnx, arrays"),
    ],
)
def test_an_error_names_its_cause_and_echoes_the_id(frames, code, cause):
    reply = error_reply(frames)
    assert (reply["id"], reply["error"]["code"]) == (7, code)
    assert cause in reply["error"]["message"]


@pytest.mark.parametrize(
    ("header", "code"),
    [
        (b'{"v": 1, "x": ' + b"[" * 100_000, "bad_header"),
        (b'{"v": 1, "op": "sync", "id": ' + b"9" * 5000 + b"}", "bad_header"),
        (b" " * (messages.MAX_HEADER_BYTES + 1), "too_large"),
    ],
    ids=["deep", "long number", "large"],
)
def test_an_absurd_header_is_refused(header, code):
    assert error_reply([header, b""])["error"]["code"] == code


def test_the_protocol_page_explains_every_error_code():
    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text("utf-8")
    assert [code for code in CODES if f"`{code}`" not in page] == []


def test_a_long_id_is_refused_and_not_echoed():
    assert "id" not in error_reply(body(id="x" * 257))


def test_a_reply_has_an_id_only_if_the_request_had_one():
    assert json.loads(ok(0, model=3)) == {"v": 1, "ok": True, "id": 0, "model": 3}
    assert json.loads(ok(None)) == {"v": 1, "ok": True}


def test_no_rows_and_unknown_fields_are_fine():
    assert decode(body(b"", shape=[0, 3], lens="wide"))[1].shape == (0, 3)


@seeded
@given(arrays(st.sampled_from(sorted(messages.DTYPES)), array_shapes(min_dims=2, max_dims=2)))
def test_rows_of_any_type_come_back_as_they_were_sent(rows):
    _, decoded = decode(body(rows.tobytes(), shape=rows.shape, dtype=rows.dtype.name))
    np.testing.assert_array_equal(decoded, rows, strict=True)


@seeded
@given(st.lists(st.binary(max_size=30), min_size=1, max_size=4))
def test_any_frames_get_an_error_and_keep_their_route(frames):
    envelope, rest = split([b"peer", *frames])
    assert envelope[0] == b"peer"
    assert error_reply(rest)


@seeded
@given(st.dictionaries(st.sampled_from(FIELDS), json_values, min_size=1, max_size=2))
def test_any_field_values_are_refused_under_the_id_or_give_the_rows_declared(changes):
    if reply := error_reply(body(**changes)):
        assert "id" in changes or reply["id"] == 7
    else:
        request, rows = decode(body(**changes))
        assert (rows.shape, rows.nbytes) == (request.shape, 24)
        assert json.loads(ok(request.id)).get("id") == (GOOD | changes)["id"]


@seeded
@given(st.integers(0, len(body()[0]) - 1), st.binary(max_size=3))
def test_a_damaged_header_is_refused_or_still_describes_its_payload(place, damage):
    header, payload = body()
    frames = [header[:place] + damage + header[place + 1 :], payload]
    assert error_reply(frames) or decode(frames)[1].nbytes == 24


@pytest.mark.parametrize("name", ["Tor 3 / Süd", "北门", '../"a"\\[red]<b>', "=1+1", "👩\u200d🔧"])
def test_any_line_of_text_names_a_stream(name):
    assert decode(body(stream=name))[0].stream == name


@seeded
@given(any_text)
def test_a_name_that_is_accepted_survives_a_scrape(name):
    registry = CollectorRegistry()
    with suppress(Refusal):
        Gauge("rows", "", ["stream"], registry=registry).labels(check_stream_name(name)).set(1)
        (family,) = text_string_to_metric_families(generate_latest(registry).decode())
        assert family.samples[0].labels == {"stream": name}
