import re

import pytest

from streamda.pictures.cameras_editing import editing
from streamda.pictures.cameras_file import MAX_REGIONS, read_cameras, read_outputs

LAYOUTS = {
    "dotted": """# my cameras
results = "out.jsonl"  # kept
[cameras.gate]  # north
source = "rtsp://me:${PASSWORD}@gate/main"
# left, top, right, bottom
regions.a = [1, 2, 30, 40]  # the barrier
regions.b = [5, 6, 70, 80]
rate = 2
[cameras.yard]
source = "yard"
""",
    "tables": """# my cameras
[cameras.gate]
source = "rtsp://me:${PASSWORD}@gate/main"
[cameras.yard]
source = "yard"
[cameras.gate.regions]
a = [1, 2, 30, 40]  # the barrier
b = [5, 6, 70, 80]""",
    "inline": """[cameras]  # my cameras
gate = {source = "rtsp://me:${PASSWORD}@gate/main", regions = {a = [1,2,30,40], b = [5,6,70,80]}}
yard = {source = "yard"}
""",
    "flat": """cameras.gate.source = "rtsp://me:${PASSWORD}@gate/main"  # north
cameras.gate.regions.a = [1, 2, 30, 40]  # the barrier
cameras.yard.source = "yard"
cameras.gate.regions.b = [5, 6, 70, 80]
""",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_edits_keep_comments_variables_line_endings_and_the_mode(tmp_path, layout, ending):
    (path := tmp_path / "cameras.toml").write_text(LAYOUTS[layout], "utf-8-sig", newline=ending)
    path.chmod(0o640)

    with editing(path) as file:
        file.set_camera("gate", regions={"a": [2, 3, 31, 41]})
        file.set_camera("gate", regions={'bay "1".x': [0.1, 0.1, 0.5, 0.5]})
        file.set_camera("gate", regions={"b": None}, states={"b": None})
        file.set_camera("yard", regions={"tür": [0, 0, 9, 9]})
        file.set_camera("gate", rate=3)
        file.set_camera("new one", source="new", rate=0.5)
        file.set_camera("new one", regions={"c": [0, 0, 5, 5]})
        file.set(("crops", "folder"), "crops")

    cameras, text = read_cameras(path), path.read_bytes().decode()
    assert {name: (each.rate, each.regions) for name, each in cameras.items()} == {
        "gate": (3, {"a": (2, 3, 31, 41), 'bay "1".x': (0.1, 0.1, 0.5, 0.5)}),
        "yard": (None, {"tür": (0, 0, 9, 9)}),
        "new one": (0.5, {"c": (0, 0, 5, 5)}),
    }
    assert read_outputs(path).crops.folder == str(tmp_path / "crops")
    assert all(comment in text for comment in re.findall("#.*", LAYOUTS[layout]))
    assert "${PASSWORD}" in text and set(re.findall("\r?\n", text)) == {ending}
    assert path.stat().st_mode & 0o777 == 0o640

    with editing(path) as file:
        file.set(("cameras", "gate"), None)
    assert set(read_cameras(path)) == {"yard", "new one"}


def test_an_invalid_edit_changes_nothing(tmp_path):
    path = tmp_path / "cameras.toml"
    with editing(path) as file:
        file.set_camera("gate", source="gate")
    before = path.read_text()

    with pytest.raises(ValueError, match=f"^{path}: camera 'gate'"), editing(path) as file:
        file.set_camera("gate", regions={"upside down": [9, 9, 2, 2]})

    assert path.read_text() == before and list(tmp_path.glob("*")) == [path]


def test_all_regions_of_a_full_camera_move_in_one_edit(tmp_path):
    lines = (f"regions.bay{n} = [{n}, 0, {n + 9}, 9]  # bay {n}\n" for n in range(MAX_REGIONS))
    (path := tmp_path / "cameras.toml").write_text('[cameras.lot]\nsource = "x"\n' + "".join(lines))
    moved = {f"bay{n}": [n + 2, 0, n + 11, 9] for n in range(MAX_REGIONS)}

    with editing(path) as file:
        file.set_camera("lot", regions=moved)

    assert {x: list(box) for x, box in read_cameras(path)["lot"].regions.items()} == moved
    assert path.read_text().count("# bay") == MAX_REGIONS
