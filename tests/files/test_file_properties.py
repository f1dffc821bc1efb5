"""Whatever is written comes back, and whatever is damaged gets a message."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamda.files.reader import read_recording

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def saved(suffix, values, labels):
    frame = pd.DataFrame(values.astype(float)).add_prefix("f").assign(label=labels)
    file = io.BytesIO()
    match suffix:
        case ".npy":
            np.save(file, frame.to_records(index=False, column_dtypes={"label": "U8"}))
        case ".npz":
            np.savez_compressed(file, features=values, labels=labels)
        case ".csv":
            frame.to_csv(file)
        case ".txt":
            frame.to_csv(file, sep=";", decimal=",", float_format="%.9e", index=False)
        case ".jsonl":
            for vector, label in zip(values.tolist(), labels, strict=True):
                file.write(json.dumps({"vector": vector, "label": label}).encode() + b"\n")
        case ".parquet":
            frame.to_parquet(file)
    return file.getvalue()


@pytest.fixture(scope="module", params=[".npy", ".npz", ".csv", ".txt", ".jsonl", ".parquet"])
def path(request, tmp_path_factory):
    return tmp_path_factory.mktemp("files") / f"gate{request.param}"


def reads_or_names_the_file(path):
    try:
        recording = read_recording(path)
    except ValueError as refusal:
        assert str(refusal).startswith(str(path))
    else:
        assert recording.features.dtype == np.float32 and recording.features.ndim == 2
        assert np.isfinite(recording.features).all()
        assert len(recording.labels) == len(recording.features) > 0


@seeded
@given(
    values=arrays(
        np.float32,
        st.tuples(st.integers(1, 20), st.integers(3, 8)),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    ),
    name=st.from_regex(r'é[ ,;"\t|#\[=a-z0-9]{0,6}z', fullmatch=True),
)
def test_what_was_saved_is_read_back_exactly(path, values, name):
    labels = [name if row % 2 else "other" for row in range(len(values))]
    path.write_bytes(saved(path.suffix, values, labels))
    recording = read_recording(path)
    np.testing.assert_array_equal(recording.features, values)
    assert recording.labels == labels


@settings(seeded, max_examples=120)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.binary(max_size=2), st.sampled_from([None, 0, 1, 9999])),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_file_is_read_or_refused_by_name(path, edits):
    content = bytearray(saved(path.suffix, np.float32(np.eye(4) / 3), list("abab")))
    for where, new, removed in edits:
        start = int(where * len(content))
        content[start : start + (len(new) if removed is None else removed)] = new
    path.write_bytes(content)
    reads_or_names_the_file(path)


@settings(seeded, max_examples=300)
@given(
    pieces=st.lists(
        st.sampled_from([*',,;\t\n\n "#-.', "1", "0.5", "1,234", "[1, 2]", "f1", "label", "x"]),
        max_size=30,
    )
)
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces))
    reads_or_names_the_file(path)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "1", "[1]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=6,
)
json_keys = st.sampled_from(["features", "label", "classes", "f0", "f1", "f2"])


@settings(seeded, max_examples=120)
@given(records=st.lists(st.dictionaries(json_keys, json_values) | json_values, max_size=3))
def test_any_json_is_read_or_refused_by_name(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    reads_or_names_the_file(path)
