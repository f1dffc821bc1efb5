"""CSV and its relatives, as people, spreadsheets and pandas save them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.files.texts import CSV, LABELS, VALUES

HEADER, FIRST, *REST = CSV.splitlines(keepends=True)
GERMAN = CSV.replace(",", ";").replace(".", ",")


def cells(change, text=CSV):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


SPACED = cells(lambda row: row[2:]).replace(",", " ")
SAME = {
    "plain": CSV,
    "hexadecimal tags": cells(lambda row: [*row, "tag" if row[0] == "id" else hex(int(row[0]))]),
    "byte-order mark": "\ufeff" + cells(lambda row: row[2:]),
    "windows line ends": CSV.replace("\n", "\r\n"),
    "old mac line ends": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "spaces": cells(lambda row: row[2:]).replace(",", "  "),
    "space after each comma": CSV.replace(",", ", "),
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": cells(lambda row: [f'"{c.replace(".", ",")}"' for c in row]),
    "typographic minus": CSV.replace(",-", ",−"),
    "empty rows": HEADER + "\n" + FIRST + ",,,,,\n  \n" + "".join(REST) + "\n\n",
    "title": "Lobby camera\n\n" + CSV,
    "title padded by a spreadsheet": "Lobby camera,,,,,\n,,,,,\n" + CSV,
    "excel's separator line": "sep=;\n" + GERMAN,
    "comments": "# exported on Monday\n" + HEADER + FIRST + "# lunch\n" + "".join(REST),
    "spaces and comments": "# on Monday at noon\n# gain 1.5\n"
    + SPACED.replace("free\n", "free\n# 1 2 3 busy\n#\n## lunch\n"),
    "spaces and numpy's header": "# on Monday at noon\n# " + SPACED + "# the end of it\n",
    "spaces and a first row commented out": "# 1 2 3 free\n" + SPACED.partition("\n")[2],
    "two files joined": HEADER + FIRST + HEADER + "".join(REST),
    "two marked files joined": "\ufeff" + HEADER + FIRST + "\ufeff" + HEADER + "".join(REST),
    "separators at the end of some lines": HEADER + FIRST.replace("\n", ",,\n") + "".join(REST),
    "quoted after a space": cells(lambda row: [f' "{cell}"' for cell in row]),
    "capitals": HEADER.upper() + FIRST + "".join(REST),
    "columns reversed": cells(reversed),
    "separator at the end of each line": CSV.replace("\n", ",\n"),
    "numpy's header": "# " + cells(lambda row: row[2:]),
    "no header": cells(lambda row: row[2:], FIRST + "".join(REST)),
    "pandas index": pd.DataFrame(VALUES).assign(label=LABELS).set_axis([7, 3, 9, 1]).to_csv(),
    "lists in a column": pd.DataFrame({"emb": VALUES.tolist(), "label": LABELS}).to_csv(),
    "arrays in a column": pd.DataFrame({"emb": list(VALUES), "label": LABELS}).to_csv(),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_table_saved_another_ordinary_way_reads_the_same(read, text):
    recording = read(text)
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == LABELS


def test_arrays_that_pandas_printed_over_many_lines_are_read_whole(read):
    values = np.random.default_rng(0).normal(size=(3, 384))
    recording = read(pd.DataFrame({"emb": list(values), "label": LABELS[:3]}).to_csv())
    np.testing.assert_allclose(recording.features, values, atol=1e-6)


def test_numbers_that_are_read_as_text_take_a_few_times_the_files_size(read, rng):
    values = rng.normal(size=(3000, 16)).round(6)
    text = pd.DataFrame(values).add_prefix("f").to_csv(sep=";", decimal=",", index=False)
    tracemalloc.start()
    try:
        features, (_, peak) = read(text).features, tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(features, values, rtol=1e-6)
    assert peak < 8 * len(text)


REFUSED = {
    "short row": (CSV.replace("2,0.125,", "2,"), "row 3: 5 values, but row 1 has 6"),
    "long row": (CSV.replace("2,0.125,", "2,2,0.125,"), "row 3: 7 values"),
    "empty cell": (CSV.replace("0.125", ""), "row 3: column f1 is empty"),
    "word": ("Title\n\n" + CSV.replace("0.125", "#N/A"), "row 5: column f1 holds '#N/A'"),
    "nan": (CSV.replace("0.125", "nan"), "row 3: column f1 holds 'nan'"),
    "beyond float32": (CSV.replace("0.125", "1e60"), "row 3: column f1 holds '1e60'"),
    "beyond float32, beside thousandths": ("a,b\n1e60,1.234\n2,2.345\n", "column a holds '1e60'"),
    "two decimal marks": (GERMAN.replace("0,125", "0.125"), "row 3: column f1 holds '0.125'"),
    "totals": (CSV + "Total,,0.5,3.375,1235,\n", "row 6: 'Total' is a summary"),
    "means": (CSV + "Average,,0.12,0.84,308.75,\n", "row 6: 'Average' is a summary"),
    "twin columns": (CSV.replace("f1", "f0"), "two columns are called 'f0'"),
    "two label columns": (CSV.replace("id,", "class,").replace("label", "category"), "--labels"),
    "latin-1": (CSV.replace("free", "libré").encode("latin-1"), "not UTF-8"),
    "empty": ("", "it is empty"),
    "header only": (HEADER, "no rows"),
    "printed array": ('emb,label\n"[0.1 0.2 ... 0.9]",busy\n', "row 2: emb was cut short"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_broken_table_gets_a_message_with_file_row_and_cause(read, text, message):
    with pytest.raises(ValueError, match=r"lobby\.csv") as refusal:
        read(text)
    assert message in str(refusal.value)


def test_a_comma_that_may_mark_thousands_or_decimals_is_not_guessed(read):
    text = "a;b;label\n1,234;5;x\n7;2,500;y\n"
    with pytest.raises(ValueError, match=r"row 2: '1,234' may be 1234 or 1\.234.*--decimal"):
        read(text)
    assert read(text, decimal=",").features[0, 0] == pytest.approx(1.234)
    assert read(text, decimal=".").features[0, 0] == 1234


def test_a_point_that_may_mark_thousands_is_not_guessed_between_semicolons(read):
    text = "a;b;label\n1.234;5;x\n7;2.500;y\n"
    with pytest.raises(ValueError, match=r"row 2: '1\.234' may be.*--decimal"):
        read(text)
    assert read(text, decimal=",").features[0, 0] == 1234
    assert read(text.replace(";", ",")).features[0, 0] == pytest.approx(1.234)


def test_a_header_may_name_its_columns_by_number(read, frame):
    spectra = frame.set_axis([*range(400, 490, 10), "class"], axis=1)
    recording = read(spectra.iloc[:, ::-1].to_csv(index=False))
    assert recording.columns == tuple(map(str, range(400, 490, 10)))
    assert recording.labels == frame.label.tolist()


@pytest.mark.parametrize("columns", [slice(None), slice(-1)], ids=["a strange word", "no word"])
def test_a_first_row_that_may_be_a_header_or_data_is_not_guessed_at(read, frame, columns):
    spectra = frame.set_axis([*range(400, 490, 10), "tree"], axis=1)
    text = spectra.iloc[:, columns].to_csv(index=False)
    with pytest.raises(ValueError, match=r"row 1: .*--header or --no-header"):
        read(text)
    assert (len(read(text, header=True).labels), len(read(text, header=False).labels)) == (40, 41)


@pytest.mark.parametrize("name", ["average", "total", "target"])
def test_a_class_may_be_called_like_a_summary_or_a_header(read, name):
    recording = read(f"{name},0.5,2.5\ngood,0.25,1.5\ngood,1.5,0.5\n{name},0.75,3.5\n")
    assert recording.labels == [name, "good", "good", name]


def test_a_class_called_average_may_have_the_last_row_alone(read):
    text = "good,0.5,2.5\nbad,0.25,1.5\ngood,1.5,0.5\nbad,1.5,0.75\n" * 2 + "average,0.25,3.5\n"
    assert read(text).labels[-1] == "average"


def test_a_header_of_whole_numbers_in_no_order_is_not_taken_for_a_row(read, frame):
    masses = frame.set_axis([401, 77, 912, 15, 33, 870, 3, 59, 60, "tree"], axis=1)
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(masses.to_csv(index=False))
