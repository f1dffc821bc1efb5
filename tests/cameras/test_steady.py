"""The steady state, and the test for a change of pixels."""

import numpy as np
import pytest

from streamda.cameras.changes import ChangeDetector
from streamda.cameras.steady import SteadyState
from streamda.pictures.cameras_file import StateSettings, read_cameras

HALVES = [(0, 0, 0.5, 1), (0.5, 0, 1, 1)]


def states(votes, interval=0.5, **settings):
    """A capital is a confident answer, and a small letter a weak one. `unsure` shows as ?."""
    steady, shown = SteadyState(StateSettings(**settings)), ""
    for number, vote in enumerate(votes):
        steady.update(vote.upper(), 0.95 if vote.isupper() else 0.55, number * interval)
        shown += "?" if steady.state == "unsure" else steady.state
    return shown


@pytest.mark.parametrize(
    ("votes", "settings", "expected"),
    [
        ("ABABBABA", {}, "AAAAAAAA"),
        ("ABBBB", {}, "AAABB"),
        ("AbabaaAAA", {}, "AAAAA???A"),
        ("ABCBCBCB", {}, "AAAAA???"),
        ("aAAA", {}, "???A"),
        ("AbbbB", {"threshold": 0.5}, "AAABB"),
        ("ABaA", {"hold": 0}, "AB?A"),
        ("ABBBBBB", {"hold": 2}, "AAAAABB"),
        ("ABA", {"interval": 600}, "ABA"),
        ("ABABB", {"interval": 0.98}, "AAAAB"),
    ],
)
def test_a_state_follows_only_evidence_that_holds(votes, settings, expected):
    assert states(votes, **settings) == expected


@pytest.mark.parametrize(("stray", "expected"), [("A", "B"), ("b", "B"), ("ACDCDCD", "?")])
def test_stray_answers_do_not_keep_a_long_hold_from_ending(stray, expected):
    assert states("A" + ("B" * 7 + stray) * 40, hold=10)[-1] == expected


def test_a_regions_settings_fall_back_on_its_cameras(tmp_path):
    def read(line):
        start = '[cameras.a]\nsource = "a"\nregions = {door = [0, 0, 9, 9], bay = [0, 0, 5, 5]}\n'
        (tmp_path / "cameras.toml").write_text(f"{start}state.hold = 3\n{line}")
        return read_cameras(tmp_path / "cameras.toml")["a"]

    camera = read("states.door.threshold = 0.9")
    assert camera.state_of("door") == StateSettings(hold=3, threshold=0.9)
    assert camera.state_of("bay") == StateSettings(hold=3)
    for line in ("states.dor.hold = 1", "states.door.threshold = 90", "states.door.hodl = 1"):
        with pytest.raises(ValueError, match=r"camera 'a': states\.doo?r"):
            read(line)


@pytest.fixture
def scene(rng):
    return rng.uniform(60, 160, (3, 240, 640))


def seen(scene, rng, noise=8):
    return list((scene + rng.normal(0, noise, scene.shape)).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("noise", [0, 5, 12])
def test_noise_makes_a_region_due_only_at_its_age(scene, rng, noise):
    detector = ChangeDetector(HALVES, [10, 4])

    due = np.array([detector.due(seen(scene, rng, noise), second) for second in range(12)])

    assert [np.flatnonzero(own).tolist() for own in due.T] == [[0, 10], [0, 4, 8]]


@pytest.mark.parametrize(
    "change",
    [np.s_[:, 100:116, 400:424], np.s_[:, 100:104, 320:], np.s_[2, :, 320:]],
    ids=["a small thing", "a thin bar", "only the colour"],
)
def test_a_change_makes_only_its_own_region_due_at_once_and_as_it_settles(scene, rng, change):
    detector = ChangeDetector(HALVES, 60)
    detector.due(seen(scene, rng), 0)
    scene[change] += 90

    due = np.array([detector.due(seen(scene, rng), second) for second in range(1, 15)])

    assert [np.flatnonzero(own).tolist() for own in due.T] == [[], [0, 3, 10]]


def test_a_slow_change_adds_up(scene, rng):
    detector = ChangeDetector(HALVES, 1000)

    due = [step for step in range(100) if detector.due(seen(scene - step / 2, rng), step)[0]]

    assert np.diff([*due, 100]).max() <= 20


def test_any_change_of_a_raw_frame_counts():
    detector, degrees = ChangeDetector(HALVES, 60), np.full((24, 32), 20, np.float32)
    detector.due([degrees], 0)
    degrees[:, 16:] += 0.5

    assert detector.due([degrees], 1).tolist() == [False, True]
