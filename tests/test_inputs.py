"""The ways in which programs hold rows and labels all mean the same."""

from enum import Enum

import numpy as np
import pytest
from scipy import sparse

from streamda import Adapter, SourceModel

pd = pytest.importorskip("pandas")

ROWS = np.array([[0, 1, 4], [0, 2, 3], [1, 1, 5], [5, 1, 0], [6, 2, 1], [7, 0, 0]], np.float32)
LABELS = [0, 0, 0, 1, 1, 1]
FRAME = pd.DataFrame(ROWS, columns=["x", "y", "z"])
Spot = Enum("Spot", {"FREE": 0, "BUSY": 1})


def tensor(values, **options):
    return pytest.importorskip("torch").tensor(values, **options)


def arrow():
    return pytest.importorskip("pyarrow")


@pytest.fixture(scope="module")
def small():
    return SourceModel.fit(ROWS, LABELS)


TABLES = {
    "tuples": lambda: tuple(map(tuple, ROWS.tolist())),
    "generator": lambda: (row for row in ROWS),
    "objects": lambda: ROWS.astype(object),
    "masked": lambda: np.ma.array(ROWS),
    "sparse": lambda: sparse.csr_array(ROWS),
    "sparse rows": lambda: list(sparse.csr_array(ROWS)),
    "frame": lambda: pd.DataFrame(ROWS),
    "nullable frame": lambda: pd.DataFrame(ROWS).astype("Int64"),
    "column of vectors": lambda: pd.Series(list(ROWS), index=list("abcdef")),
    "tensor": lambda: tensor(ROWS, requires_grad=True),
    "tensors": lambda: list(tensor(ROWS, requires_grad=True)),
    "bfloat16": lambda: tensor(ROWS).bfloat16(),
}


@pytest.mark.parametrize("form", TABLES)
def test_rows_in_any_form_are_the_same_rows(small, form):
    assert SourceModel.fit(TABLES[form](), LABELS).fingerprint == small.fingerprint
    for model in (small, Adapter(small)):
        assert np.array_equal(model.predict_proba(TABLES[form]()), small.predict_proba(ROWS))
    assert Adapter(small).partial_fit(TABLES[form]()).status().rows == 6


@pytest.mark.parametrize("nothing", [[], (), np.zeros((0, 3)), pd.DataFrame(), FRAME[:0]])
def test_a_frame_without_detections_has_no_answers(small, nothing):
    assert small.predict(nothing).tolist() == Adapter(small).predict(nothing).tolist() == []
    assert Adapter(small).partial_fit(nothing, []).status().rows == 0


@pytest.mark.parametrize(
    "rows",
    [
        ROWS + 1j,
        np.ma.masked_equal(ROWS, 7),
        list(np.ma.masked_equal(ROWS, 7)),
        FRAME.astype("Int64").mask(FRAME == 7),
        ROWS.astype(str),
        ROWS.astype("datetime64[s]"),
        [[1, 2, 3], [1, 2]],
        [{"x": 1}],
        {"x": [1], "y": [1], "z": [1]},
        None,
    ],
)
def test_what_is_no_table_of_real_numbers_is_refused_by_name(small, rows):
    for call in (small.predict, Adapter(small).predict, Adapter(small).partial_fit):
        with pytest.raises(ValueError, match=r"^rows"):
            call(rows)
    with pytest.raises(ValueError, match=r"^features"):
        SourceModel.fit(rows, LABELS)


LABEL_FORMS = {
    "booleans": lambda: np.array(LABELS, bool),
    "numpy booleans": lambda: list(np.array(LABELS, bool)),
    "whole floats": lambda: np.array(LABELS, np.float32),
    "generator": lambda: iter(LABELS),
    "enumeration": lambda: [Spot(label) for label in LABELS],
    "categorical": lambda: pd.Series(LABELS, dtype="category"),
    "one column": lambda: pd.DataFrame({"label": LABELS}),
    "tensor": lambda: tensor(LABELS),
    "tensors": lambda: list(tensor(LABELS)),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels_in_any_form_are_the_same_labels(small, form):
    assert SourceModel.fit(ROWS, LABEL_FORMS[form]()).fingerprint == small.fingerprint
    status = Adapter(small).partial_fit(ROWS, LABEL_FORMS[form]()).status()
    assert (status.labelled_rows, status.accuracy) == (6, 1)


GAPS = [0, None, None, 1, None, None]
GAP_FORMS = {
    "NaN": lambda: np.array(GAPS, float),
    "NA": lambda: pd.Series(GAPS, dtype="Int64"),
    "categorical": lambda: pd.Categorical(GAPS),
    "masked": lambda: np.ma.array(LABELS, mask=[gap is None for gap in GAPS]),
    "masked one by one": lambda: list(np.ma.masked_invalid(np.array(GAPS, float))),
    "Arrow": lambda: arrow().chunked_array([GAPS]).dictionary_encode(),
}


@pytest.mark.parametrize("form", GAP_FORMS)
def test_a_missing_label_never_becomes_a_class(small, form):
    assert Adapter(small).partial_fit(ROWS, GAP_FORMS[form]()).status().labelled_rows == 2
    with pytest.raises(ValueError, match="row 2 has the label None"):
        SourceModel.fit(ROWS, GAP_FORMS[form]())


@pytest.mark.parametrize(
    "labels", [np.eye(2)[LABELS], np.reshape(LABELS, (2, 3)), [0.5] * 6, [np.inf] * 6, [2**70] * 6]
)
def test_what_is_no_label_is_refused_by_name(small, labels):
    for call in (SourceModel.fit, Adapter(small).partial_fit):
        with pytest.raises(ValueError, match="labels"):
            call(ROWS, labels)


@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(ROWS), FRAME.set_axis([3, 1, 2], axis=1)])
def test_columns_are_matched_by_name(frame):
    model, backwards = SourceModel.fit(frame, LABELS), frame[frame.columns[::-1]]
    for each in (model, Adapter(model)):
        assert each.predict(backwards).tolist() == LABELS
        assert each.predict(backwards.iloc[0]).tolist() == [0]
    assert Adapter(model).partial_fit(backwards, LABELS).status().accuracy == 1


def test_other_columns_are_left_out_and_a_missing_one_is_named():
    model = SourceModel.fit(ROWS, LABELS, columns=["x", "y", "z"])
    assert model.predict(FRAME.assign(note="dusk")[["note", "z", "y", "x"]]).tolist() == LABELS
    assert model.predict(arrow().table(FRAME[["z", "y", "x"]])).tolist() == LABELS
    with pytest.raises(ValueError, match="such as 'y'"):
        model.predict(FRAME.rename(columns={"y": "height"}))
