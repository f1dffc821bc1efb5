import os
from pathlib import Path

import pytest
from PIL import Image

from streamda.pictures.folders import contents, in_order_taken


def make(folder, names, exif_times=None):
    """Files whose own dates run against the order of `names`."""
    for number, name in enumerate(names):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        if exif_times:
            taken, _, fraction = exif_times[number].partition(".")
            exif.get_ifd(0x8769).update({0x9003: taken, 0x9291: fraction})
        Image.new("RGB", (2, 2)).save(path, "JPEG", exif=exif)
        os.utime(path, (1e9 - number, 1e9 - number))


def order(folder, depth=1):
    return [file.as_posix() for file in in_order_taken(folder, contents(folder).files, depth)[0]]


@pytest.mark.parametrize(
    "names",
    [
        ["free/frame9.jpg", "busy/frame10.jpg", "free/frame11.JPG", "busy/frame100.jpeg"],
        ["free/free_1.jpg", "busy/busy_2.jpg", "free/free_3.jpg"],
        ["free/z_2024-01-31_2359.jpg", "busy/a_2024-02-01_0000.jpg", "free/m_20240201T000001.jpg"],
        ["free/2024-01-01/23-00-00.jpg", "busy/2024-01-02/01-00-00.jpg"],
        ["free/none-1700000000.5-x.jpg", "busy/car-1700000001.25-a.jpg"],
        ["free/day1/9.jpg", "busy/day1/10.jpg", "free/day2/1.jpg", "busy/day2/2.jpg"],
    ],
)
def test_names_give_the_order_across_classes(tmp_path, names):
    make(tmp_path, names)

    assert order(tmp_path) == names


@pytest.mark.parametrize(
    ("depth", "names"),
    [
        (2, ["gate/1/frame1.jpg", "gate/0/frame2.jpg", "gate/1/frame3.jpg"]),
        (2, ["east/free/1.jpg", "east/busy/2.jpg", "west/free/1.jpg", "west/busy/2.jpg"]),
        (0, ["day1/9.jpg", "day1/10.jpg", "day2/1.jpg", "day2/9.jpg"]),
    ],
)
def test_numbers_give_the_order_however_deep_the_classes_lie(tmp_path, depth, names):
    make(tmp_path, names)

    assert order(tmp_path, depth) == names


def test_exif_gives_the_order_whatever_the_names(tmp_path):
    names = ["free/IMG_9999.jpg", "free/IMG_0002.jpg", "busy/IMG_0001.jpg"]
    make(
        tmp_path,
        names,
        ["2024:05:01 10:00:00.9", "2024:05:01 10:00:01.05", "2024:05:01 10:00:01.1"],
    )

    assert order(tmp_path) == names


@pytest.mark.parametrize(
    "names",
    [
        ["busy/1.jpg", "free/1.jpg", "busy/2.jpg", "free/2.jpg"],
        ["busy/1f3a.jpg", "free/c29e77.jpg", "busy/d4b8.jpg"],
    ],
)
def test_the_files_dates_give_the_order_when_the_names_say_nothing(tmp_path, names):
    make(tmp_path, names)

    assert order(tmp_path) == names[::-1]


def test_hidden_files_thumbnails_and_circles_of_links_are_passed_over(tmp_path):
    make(tmp_path, ["a/1.jpg", "a/._1.jpg", ".trash/2.jpg", "a/@eaDir/1.jpg/x.jpg", "notes.txt"])
    (tmp_path / "a/back").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.jpg")  # which would never open

    assert contents(tmp_path) == ([Path("a/1.jpg")], [Path("notes.txt"), Path("pipe.jpg")], [])
