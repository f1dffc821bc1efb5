import csv

import pytest

from streamda.files.sheet import class_meant, read_sheet, write_sheet
from streamda.labelling import ReviewItem

CHANGED = ["=1+1", "+x", "-x", "@x", "\t=x", "'x", "007", "1e5", "1-2", "Mar-1", "TRUE", "1" * 16]
PLAIN = ["17", "2024/001.jpg", 'a,"b";c', "Süd 北门", "NA", "two\nlines", "mar" * 60 + "1x"]


def test_text_comes_back_whole_and_gives_a_spreadsheet_nothing_to_run_or_convert(tmp_path):
    texts, path = [*CHANGED, " padded ", *PLAIN], tmp_path / "review.csv"
    write_sheet(path, [ReviewItem(text, text, text, 0.5, 0, f"{text}#0000abcd") for text in texts])
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert [row[1] for row in rows] == [text if text in PLAIN else f"'{text}" for text in texts]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [header, *([*row[:4], row[2], row[5]] for row in rows)]
        )
    assert [line[1:] for line in read_sheet(path)] == [(x, x, x, f"{x}#0000abcd") for x in texts]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffRef;Label;Stream\r\n007;busy;gate\r\n8;;gate\r\n;;\r\n",
        '" ref "," label "\n007,busy\n',
        "Monday's review\n\nref\tlabel\n007\t busy \n8\n",
        'sep=,\n"ref", "label",note\n007,busy,dusk\n"ref", "label",note\n007,busy,\n',
    ],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "review.csv").write_bytes(content.encode())
    assert [line[1:4] for line in read_sheet(path, "gate")] == [("gate", "007", "busy")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"stream,ref,label\ng,1,a\ng,1,b\n", "row 3: row 2 gives this ref another label"),
        (b"stream,ref,label\ng,,a\n", "row 2: it has a label, but no ref"),
        (b"ref,label\n1,a\n", "row 2: it names no stream"),
        (b"stream,ref,label\ng,1,5,a\n", "row 2: 4 values"),
        (b'stream,ref,label\ng,1,"a\ng,2,b\n', "row 3: unexpected end"),
        (b"stream,ref,label,label\n", "one called `label`"),
        (b"stream,ref,label\ng,1,S\xfcd\n", "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_row(tmp_path, content, cause):
    (path := tmp_path / "review.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_sheet(path)


def test_typed_text_means_a_class_only_if_it_can_mean_no_other():
    classes = ["busy", "ab", "AB", "007", 3]
    typed = ["Busy", "AB", "Ab", "7", "3,0", "-", "lorry"]
    assert [class_meant(x, classes) for x in typed] == ["busy", "AB", "Ab", "007", 3, None, "lorry"]
