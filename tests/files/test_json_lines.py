"""JSON Lines, with a list in each record or a key for each value."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.files.texts import LABELS, VALUES


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


RECORDS = [
    {"id": row, "box": [1, 2, 3, 4], "embedding": vector, "label": label, "meta": {"zone": "a"}}
    for row, (vector, label) in enumerate(zip(VALUES.tolist(), LABELS, strict=True))
]


@pytest.mark.parametrize(
    "text",
    [
        json_lines(RECORDS),
        "\ufeff" + json_lines(RECORDS).replace("\n", "\r\n\r\n"),
        json_lines(r | {"embedding": [r["embedding"]]} for r in RECORDS),
        json_lines(r | {"embedding": list(map(str, r["embedding"]))} for r in RECORDS),
        pd.DataFrame(VALUES).assign(Label=LABELS).to_json(orient="records", lines=True),
    ],
    ids=["plain", "windows", "batch of one", "numbers as text", "a key a value"],
)
def test_json_lines_read_the_same_however_the_vector_is_stored(read, text):
    recording = read(text, "lobby.jsonl")
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == LABELS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"embedding": [1, 2]}', "2 values, but the model takes 3"),
        ('{"label": "busy"}', "embedding is missing"),
        ('{"embedding": [1, NaN, 2]}', "value 2 holds 'nan'"),
        ('{"embedding": [1, 2, 3', "not a record of JSON Lines"),
        ("[" * 100_000, "not a record of JSON Lines"),
    ],
    ids=["short", "missing", "nan", "cut off", "deep"],
)
def test_a_bad_json_line_is_named(read, line, message):
    with pytest.raises(ValueError, match=rf"lobby\.jsonl, row 6: {message}"):
        read(json_lines(RECORDS) + "\n" + line, "lobby.jsonl", width=3)
