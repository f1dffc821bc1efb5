from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from harness.films import noisy
from harness.pictures import picture
from streamda.cameras.crops import BLOCK, COPIES, CropStore, mark_labelled
from streamda.pictures.cameras_file import Crops
from streamda.pictures.names import crop_name, slug
from streamda.pictures.stills import read_picture

ROOM = 20  # crops of a camera


def refs(camera, count, start=0):
    times = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(start, count))
    return [crop_name(camera, "../door", time) for time in times]


def daemon_with(labelled=(), at_hand=()):
    """Stands in for the client of a daemon that knows these refs."""
    kept = [SimpleNamespace(ref=ref, labelled=True) for ref in labelled]
    return SimpleNamespace(refs=lambda _: at_hand, kept=lambda _: kept)


def fill(folder, rng, crops, client=None):
    settings = Crops(str(folder), 2 * ROOM * BLOCK / 1e6)
    store = CropStore(settings, ["gate", "yard"], client or daemon_with())
    with closing(store):
        for camera, names in crops.items():
            store.add(camera, names, [picture("busy", rng) for _ in names])
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_store_stays_bounded_and_drops_only_a_busy_cameras_crops(tmp_path, rng):
    gate, yard = refs("gate", 90), refs("yard", 3)
    fill(tmp_path, rng, {"yard": yard, "gate": gate[:15]})
    mine = (tmp_path / gate[0]).with_name("mine.jpg")
    mine.touch()

    kept = fill(tmp_path, rng, {"gate": gate[15:]}, daemon_with(at_hand=gate[2:4]))

    assert {*yard, *gate[2:4], gate[-1]} <= kept
    assert len(kept & set(gate)) <= ROOM
    assert mine.exists()
    assert all(any(hour.iterdir()) for hour in tmp_path.glob("gate/*/*"))
    assert read_picture(tmp_path / gate[-1]).size == (48, 48)


def test_the_bound_holds_even_if_every_crop_is_wanted(tmp_path, rng):
    gate = refs("gate", 50)

    assert len(fill(tmp_path, rng, {"gate": gate}, daemon_with(at_hand=gate))) <= ROOM


def test_labelled_crops_outlast_a_full_store_with_or_without_a_daemon(tmp_path, rng):
    def away(_):
        raise TimeoutError

    gate = refs("gate", 120)
    labelled = gate[: ROOM + 5]
    kept = fill(tmp_path, rng, {"gate": gate[:70]}, daemon_with(labelled, gate))
    assert {*labelled, gate[69]} <= kept and len(kept) <= len(labelled) + ROOM

    assert fill(tmp_path, rng, {"gate": gate[70:75]}, SimpleNamespace(refs=away)) == kept

    mark_labelled(tmp_path, "gate", dict.fromkeys(labelled, True))
    mark_labelled(tmp_path, "gate", {(withdrawn := labelled.pop()): False})
    kept = fill(tmp_path, rng, {"gate": gate[75:]})
    assert {*labelled, gate[-1]} <= kept and len(kept) <= len(labelled) + ROOM
    assert withdrawn not in kept


def test_names_stay_apart_and_inside_the_store():
    names = ["a/b", "a b", "a_b", "..", "#", "+", "门", "窗", "x" * 200, "x" * 201]

    assert len(set(map(slug, names))) == len(names)
    assert all(slug(name).replace("-", "").replace("_", "a").isalnum() for name in names)


def test_a_rare_old_crop_outlasts_many_later_ones_that_resemble_each_other(tmp_path, rng):
    gate, usual = refs("gate", 100), np.int16(picture("busy", rng))
    crops = [
        Image.fromarray(np.uint8((usual + rng.integers(-15, 15, 3)).clip(0, 255))) for _ in gate
    ]
    crops[3] = picture("free", rng)
    settings = Crops(str(tmp_path), ROOM * BLOCK / 1e6)
    for part in (slice(50), slice(50, 100)):  # with a restart in between
        with closing(CropStore(settings, ["gate"], daemon_with())) as store:
            store.add("gate", gate[part], crops[part])

    assert (tmp_path / gate[3]).exists() and len(list(tmp_path.rglob("*.jpg"))) <= ROOM


@pytest.mark.parametrize("sent", [True, False])
def test_copies_are_kept_only_while_a_review_may_ask_for_them(tmp_path, rng, sent):
    gate, still = refs("gate", COPIES + 2), picture("busy", rng)
    crops = [noisy(still, rng, 6) for _ in gate[1:]] + [picture("free", rng)]
    client = daemon_with([gate[5]], [gate[7]])
    with closing(CropStore(Crops(str(tmp_path)), ["gate"], client)) as store:
        store.add("gate", gate, crops, sent=sent)

    kept = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.jpg")}
    assert kept == {gate[0], gate[-1], *([gate[5], gate[7]] if sent else [])}
