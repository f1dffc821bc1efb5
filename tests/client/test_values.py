"""What `SourceModel` and `Adapter` take, a daemon takes from a `Client`, with the same meaning."""

import json

import numpy as np
import pandas as pd
import pytest

from harness.daemons import dealer, running_daemon
from streamda import Client, SourceModel
from tests.test_inputs import FRAME, GAP_FORMS, LABEL_FORMS, LABELS, ROWS, TABLES, arrow

WORDS = ["False"] * 3 + ["True"] * 3  # as `streamda fit` reads a file's booleans


@pytest.fixture(scope="module")
def small():
    return SourceModel.fit(FRAME, WORDS)


@pytest.fixture(scope="module")
def client(small, tmp_path_factory):
    small.save(path := tmp_path_factory.mktemp("model") / "small.sda")
    with running_daemon(path) as daemon, Client(daemon.endpoint, 30) as client:
        yield client


FRAMES = {
    "reversed": lambda: FRAME[["z", "y", "x"]],
    "with other columns": lambda: FRAME.assign(note="dusk", gap=np.nan).iloc[:, ::-1],
    "numbered": lambda: FRAME.set_axis([5, 6, 7], axis=1),
    "Arrow": lambda: arrow().table(FRAME.assign(note="dusk").iloc[:, ::-1]),
    "long floats": lambda: ROWS.astype(np.longdouble),
}


@pytest.mark.parametrize("form", TABLES | FRAMES)
def test_rows_in_any_form_get_the_source_models_answers(client, small, form):
    served = client.predict(np.str_(form), (TABLES | FRAMES)[form]())
    assert served.labels == WORDS
    np.testing.assert_allclose(served.confidence, small.predict_proba(ROWS).max(1), atol=1e-5)


@pytest.mark.parametrize("nothing", [[], np.zeros((0, 3)), pd.DataFrame(), FRAME[:0]])
def test_a_frame_without_detections_has_no_answers(client, nothing):
    client.send("empty", nothing, [])
    assert client.predict("empty", nothing) == ([], [], 0)
    assert client.dropped == 0


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (FRAME.rename(columns={"y": "height"}), "such as 'y'"),
        (np.ma.masked_equal(ROWS, 7), "row 6, value 1 is missing"),
        (FRAME.astype("Int64").mask(FRAME == 7), "row 6, value 1 is missing"),
        (FRAME.astype(str), "table of numbers"),
        ([[]], "rows"),
    ],
)
def test_rows_that_the_model_cannot_take_are_refused_with_the_cause(client, rows, cause):
    with pytest.raises(ValueError, match=cause):
        client.predict("refused", rows)


@pytest.mark.parametrize(
    ("labels", "known"),
    [(form, 6) for form in LABEL_FORMS.values()] + [(form, 2) for form in GAP_FORMS.values()],
    ids=[*LABEL_FORMS, *GAP_FORMS],
)
def test_labels_in_any_form_mean_the_same_classes(client, labels, known):
    client.send("labelled", ROWS, labels())
    client.sync()
    record = client.status("labelled")["streams"]["labelled"]
    client.control("labelled", "forget")
    assert (client.dropped, record["labelled_rows"]) == (0, known)


def test_a_sender_in_another_language_may_write_booleans_and_whole_floats(client):
    request = {"v": 1, "op": "predict", "stream": "raw", "shape": [6, 3], "dtype": "float32"}
    with dealer(client.endpoints[0]) as socket:
        for kind in bool, float:
            header = json.dumps(request | {"labels": list(map(kind, LABELS))})
            socket.send_multipart([header.encode(), ROWS.tobytes()])
            assert json.loads(socket.recv_multipart()[0])["labels"] == WORDS
