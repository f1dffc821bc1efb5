import numpy as np
import pytest
from PIL import Image, ImageDraw

from harness.films import bumped, noisy
from streamda.cameras.moves import MoveDetector
from streamda.cameras.views import realign, view_folder
from streamda.pictures.cameras_file import read_cameras, read_outputs
from streamda.pictures.regions import WHOLE_FRAME, place

REGIONS = "regions = {a = [20, 20, 80, 60], b = [0.7, 0.6, 0.9, 0.9]}"


class Shown:
    def __init__(self, picture):
        self.picture, self.size = picture, picture.size
        self.planes = list(np.atleast_3d(picture).transpose(2, 0, 1))


def street(seed=0, size=(320, 180)):
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 255, (n, 2 * n, 3), np.uint8)) for n in (6, 40))
    return Image.blend(*(each.resize(size) for each in layers), 0.4)


def with_cars(picture, rng, count=5):
    pen = ImageDraw.Draw(picture := picture.copy())
    for left, top in rng.integers(0, (280, 150), (count, 2)).tolist():
        pen.rectangle((left, top, left + 50, top + 30), tuple(rng.integers(0, 255, 3).tolist()))
    pen.text((4, 2), "2027-01-02 12:00:00", "white", font_size=12)
    return picture


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "cameras.toml").write_text(f'[cameras.lot]\nsource = "x"\n{REGIONS}')
    return path


@pytest.fixture
def play(path):
    """Starts as `watch` does, and returns the camera's move after each of the pictures."""
    clock = [0]

    def play(pictures, seconds=1):
        camera, moves = read_cameras(path)["lot"], []
        detector = MoveDetector(camera, view_folder(read_outputs(path), "lot"))
        for picture in pictures:
            boxes = place(
                camera.regions or WHOLE_FRAME, picture.size, (320, 180) if camera.regions else None
            )
            clock.append(now := clock[-1] + seconds)
            detector.look(Shown(picture), boxes, now)
            moves.append(detector.view.move)
        return moves

    return play


@pytest.mark.parametrize("bump", [(0.05, 0), (0, -0.05), (-0.3, 0.1), (0, 0, 4), (0, 0, 0, 1.1)])
def test_a_bump_among_moving_cars_is_reported_within_ten_frames_until_it_is_undone(play, rng, bump):
    scenes = [street()] * 5 + [bumped(street(), *bump)] * 10 + [street()] * 10

    moves = play(noisy(with_cars(each, rng), rng, 6) for each in scenes)

    assert not any(moves[:5]) and not moves[-1]
    assert (moves[14].right, moves[14].down) == pytest.approx(bump[:2], abs=0.005)


def test_light_fog_darkness_a_shake_a_lorry_and_a_new_resolution_are_no_move(play, rng):
    def lit(gain, haze=0):
        return Image.fromarray(np.uint8(np.float32(street()) * gain + haze))

    def lorry(left):
        (picture := street()).paste(street(1, (130, 110)), (left, 60))
        return picture

    shadow = np.where(np.arange(320)[:, None] < 150, 0.3, 1)
    scenes = [lit(1), lit(shadow), lit(0.2, 180), lit(0.1), lit(0), lorry(0), lorry(30), lit(1)]
    pictures = [each for each in scenes for _ in range(8)] + [bumped(street(), 0.06, 0)] * 2
    pictures += [street().resize((640, 360))] * 8

    assert not any(play((noisy(each, rng, 4) for each in pictures), seconds=20))


def test_a_camera_that_starts_in_the_dark_or_sags_slowly_is_still_reported(play, rng):
    pictures = [Image.new("RGB", (320, 180))] * 4 + [street()] * 12
    pictures += [bumped(street(), 0, step / 1000) for step in range(80)]

    moves = play((noisy(each, rng, 4) for each in pictures), seconds=40)

    assert not any(moves[:36]) and moves[-1].down == pytest.approx(0.07, abs=0.015)


def test_a_move_while_watch_was_stopped_is_found_and_outlasts_a_restart_and_an_edit(play, path):
    assert not any(play([street()]))
    assert (move := play([bumped(street(), 0.05, 0)] * 5)[-1])

    path.write_text(path.read_text().replace("{a", "{new = [1, 1, 9, 9], a"))
    assert play([Image.new("RGB", (320, 180))]) == [move]

    realign(path, "lot")
    expected = {"new": (1, 1, 9, 9), "a": (36, 20, 96, 60), "b": (0.75, 0.6, 0.95, 0.9)}
    for name, box in read_cameras(path)["lot"].regions.items():
        assert box == pytest.approx(expected[name], abs=1 if name == "a" else 0.002)
    assert not any(play([bumped(street(), 0.05, 0)] * 8))
    with pytest.raises(ValueError, match="has not reported"):
        realign(path, "lot")


def test_regions_stay_if_one_would_leave_the_frame(play, path):
    text = path.read_text()
    play([street()] + [bumped(street(), 0.25, 0)] * 8)

    with pytest.raises(ValueError, match="'b' has left the frame"):
        realign(path, "lot")
    assert path.read_text() == text


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (2000, 20), (30, 900)])
@pytest.mark.parametrize("mode", ["RGB", "F"])
def test_frames_of_any_shape_and_kind_can_be_compared(play, path, size, mode):
    path.write_text('[cameras.lot]\nsource = "x"')

    assert not any(play([street(seed, size).convert(mode) for seed in range(7)], seconds=40))


def test_equal_cars_that_come_to_stand_one_bay_further_on_are_no_move(play, rng):
    def row(parked):
        pen = ImageDraw.Draw(picture := Image.new("RGB", (320, 180), "grey"))
        for bay in range(5):
            pen.rectangle((15 + 72 * bay, 30, 17 + 72 * bay, 170), "white")
        for x in (52 + 72 * bay for bay in parked):
            pen.rounded_rectangle((x - 25, 54, x + 25, 146), 14, "white")
            pen.rounded_rectangle((x - 20, 76, x + 20, 91), 4, "black")
        return picture

    scenes = [row(parked) for parked in ([0, 2], [0, 1, 2], [1, 2], [1, 2, 3], [1, 3])]

    assert not any(play((noisy(each, rng, 3) for each in scenes for _ in range(14)), seconds=10))


def test_a_bump_is_seen_in_a_scene_that_has_changed_beyond_its_references(play, rng):
    scenes = [Image.blend(street(0), street(1), step / 30) for step in range(31)]

    moves = play(noisy(each, rng, 4) for each in scenes + [bumped(street(1), 0.05, 0)] * 10)

    assert not any(moves[:31]) and moves[-1]
