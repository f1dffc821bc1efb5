"""The layouts in which data sets come, and the classes that `fit` finds in them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from harness.pictures import picture
from streamda import SourceModel
from streamda.files.named_labels import read_named_labels
from streamda.pictures.folders import contents, in_order_taken
from streamda.pictures.layouts import class_depth


def depth(folders):
    return class_depth(Path("set"), [Path(folder, "1.jpg") for folder in folders.split()], None)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("busy free", 1),
        ("bus car train", 1),
        ("busy/day1 busy/day2 free", 1),
        ("busy/train busy/test free/train free/test", 1),
        ("busy/monday1", 1),
        ("train/busy train/free valid/busy valid/free test", 2),
        ("Train/bus Train/train Test/bus Test/train", 2),
        ("doors-v2/0 doors-v2/1", 2),
        ("dataset/busy dataset/free train", 2),
        ("doors/doors/images/val/busy doors/doors/images/train/free", 5),
        ("seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a", 3),
        ("seg_train/seg_train/a seg_train/seg_train/b seg_pred/seg_pred", 3),
        ("train_split/a train_split/b dev/a", 2),
        ("train/images valid/images", 0),
        (".", 0),
    ],
)
def test_the_classes_lie_past_splits_and_wrapping_folders(folders, expected):
    assert depth(folders) == expected


@pytest.mark.parametrize(
    ("folders", "readings"),
    [
        ("train valid test", "test, train, valid, or those may be parts.*--labels 1"),
        ("sorted/busy sorted/free inbox", "inbox, sorted, or those within them, busy, free"),
        ("trainA trainB testA testB", "may be parts of a data set"),
        ("train/busy train/free test/unknown", "test/unknown may be a class.*without labels"),
        ("train/busy extra", "extra, train, or those within them, busy"),
        ("train/north/busy train/south/busy", "north, south.*busy.*--labels 2 or --labels 3"),
        ("set1/class1 set1/class2", "set1, or those within them, class1, class2"),
    ],
)
def test_folders_that_may_be_read_in_two_ways_stop_with_both(folders, readings):
    with pytest.raises(ValueError, match=readings):
        depth(folders)


@pytest.mark.parametrize(
    "text",
    [
        "filename, busy, free, Unlabeled\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\nc.jpg, 0, 0, 1\n",
        "\ufefffilename;busy;free\r\nA.JPG;1;\r\nb.jpg;;1\r\ngone.jpg;1;0\r\n",
        "file_name,label,weather\nimages/a.jpg,busy,rain\nC:\\set\\images\\b.jpg,free,sun\n",
        "id,state\na,busy\nb,free\n",
        "a.jpg,busy\nb.jpg,free\n",
        ",label\na.jpg,busy\nb.jpg,free\n",
        "index,label\na,busy\nb,free\n",
    ],
)
def test_a_table_gives_labels_by_the_pictures_names(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    files = [Path(f"images/{name}.jpg") for name in "abc"]

    assert read_named_labels(tmp_path / "t.csv", files) == {files[0]: "busy", files[1]: "free"}


@pytest.mark.parametrize(
    "text",
    [
        ",filename,label\n0,1.jpg,1\n1,2.jpg,0\n2,0.jpg,0\n",
        ",id,wet\n0,1,1\n1,2,0\n2,0,0\n",
        "id,wet\n1.jpg,1\n2.jpg,0\n0.jpg,0\n",
        "label,night,id\n1,0,1\n0,1,2\n0,0,0\n",
    ],
)
def test_row_numbers_and_flags_are_not_taken_for_pictures_or_classes(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    files = [Path(f"{number}.jpg") for number in range(3)]

    assert read_named_labels(tmp_path / "t.csv", files) == dict(zip(files, "010", strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("filename,busy,wet\na.jpg,1,1\n", "row 2: its picture has the classes busy, wet"),
        ("filename,label\na.jpg,busy\na.jpg,free\n", "row 3: it gives a.jpg a second label"),
        ("Details,Values,\nfilename,busy,free\na.jpg,0,1\n", "row 2: busy, free is a second head"),
        ("filename,class,\n,busy,free\na.jpg,0,1\n", "row 2: busy, free is a second header"),
        ("filename,label\nother.jpg,busy\n", "needs a column with the pictures' names"),
    ],
)
def test_a_table_that_gives_no_one_label_is_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)

    with pytest.raises(ValueError, match=cause):
        read_named_labels(tmp_path / "t.csv", [Path("a.jpg")])


def save(label, path, rng):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture(label, rng).save(path)


@pytest.mark.parametrize("in_tables", [True, False])
def test_an_export_with_splits_is_fitted_and_replayed_with_its_true_classes(
    streamda, backbone_path, rng, in_tables
):
    for split in "train", "valid", "test":
        lines = ["filename, busy, free"]
        for number, label in enumerate(["busy", "free"] * 4):
            save(label, f"export/{split}/{'.' if in_tables else label}/{number}.jpg", rng)
            lines.append(f"{number}.jpg, {1 - number % 2}, {number % 2}")
        if in_tables:
            Path(f"export/{split}/_classes.csv").write_text("\n".join(lines))

    said = streamda("fit", "export", "--backbone", backbone_path, "-o", "model.sda").out

    assert "busy (12), free (12)" in said and "100.0%" in said and "Groups" not in said
    (stream,) = json.loads(streamda("replay", "model.sda", "export", "--json").out)["streams"]
    assert stream["labelled_rows"] == 24


def test_one_picture_of_each_class_is_enough(streamda, backbone_path, backbone, rng):
    for label in "busy", "free":
        save(label, f"few/{label}/1.png", rng)

    said = streamda("fit", "few", "--backbone", backbone_path, "-o", "model.sda").out

    rows = backbone.embed([backbone.resize(picture(x, rng)) for x in ["busy", "free"] * 10])
    model = SourceModel.load("model.sda")
    assert model.predict(rows).tolist() == ["busy", "free"] * 10
    assert model.predict_proba(rows).max() < 0.95 and "unknown, since" in said
    assert not streamda("replay", "model.sda", "few").status


@pytest.mark.parametrize(
    "names",
    [
        ["IMG_{n:04}_jpg.rf.{hash}"] * 3,
        ["{n}", "{n}_aug1", "{n}_aug_2", "flipped_{n}", "{n}_rot90", "{n} - Copy"],
        ["cat{n}", "a_original_cat{n}.jpg_{hash}-abc"],
    ],
)
def test_augmented_copies_stand_beside_their_original(tmp_path, rng, names):
    originals = {}
    for n in range(12):
        for name in names:
            file = Path("a", name.format(n=n, hash=rng.bytes(16).hex()) + ".jpg")
            save("busy", tmp_path / file, rng)
            os.utime(tmp_path / file, (1.7e9 + rng.integers(60),) * 2)
            originals[file] = n

    files, _ = in_order_taken(tmp_path, contents(tmp_path).files)

    assert [originals[file] for file in files] == np.arange(12).repeat(len(names)).tolist()
