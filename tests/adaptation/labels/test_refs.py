"""A label reaches the row that was meant, or is refused, also when a sender reuses its refs."""

import numpy as np
import pytest

from streamda import Adapter, SourceModel

NAMES = [f"frame-{number}.jpg" for number in range(400)]


@pytest.fixture
def rows(world, rng):
    return world.draw(2000, rng)[0]


def places(adapter, rows):
    """Each label, by the place of its row among these."""
    held = adapter.labelled()
    nearest = (int(np.abs(rows - row).sum(1).argmin()) for row in held.rows)
    return dict(zip(nearest, held.labels, strict=True))


def test_labels_for_a_camera_that_names_its_frames_from_0_again_are_all_kept(model, rows):
    adapter = Adapter(model).partial_fit(rows[:400], refs=NAMES)
    adapter.label(dict.fromkeys(NAMES[::10], 0))
    adapter.partial_fit(rows[400:800], refs=NAMES).label(dict.fromkeys(NAMES[::10], 1))
    assert places(adapter, rows) == {place: place // 400 for place in range(0, 800, 10)}

    adapter.label(dict.fromkeys(adapter.labelled().refs[:40], 2))
    assert places(adapter, rows) == {place: 2 - place // 400 for place in range(0, 800, 10)}


def test_a_review_offers_a_reused_ref_again_once_its_first_row_is_answered(model, rows):
    adapter, meant = Adapter(model), {}
    for start in range(0, 60, 20):
        adapter.partial_fit(rows[start : start + 20], refs=["latest.jpg"] * 20)
        (item,) = adapter.review(5)
        adapter.label({item.ref: start // 20})
        meant[start + 19] = start // 20
    assert places(adapter, rows) == meant


def test_a_correction_that_could_be_for_either_row_is_refused_but_its_id_is_taken(model, rows):
    adapter = Adapter(model).partial_fit(rows[:20], refs=["latest.jpg"] * 20)
    (item,) = adapter.review(1)
    adapter.label({item.ref: 0})
    adapter.partial_fit(rows[20:40], refs=["latest.jpg"] * 20)
    assert adapter.label({item.ref: 0}).accepted == 1  # a retry
    assert adapter.label({item.ref: 1}).unknown_refs == ["latest.jpg"]
    assert places(adapter, rows) == {19: 0}
    adapter.label({item.id: 1})
    assert places(adapter, rows) == {19: 1}


@pytest.mark.parametrize("frozen", [False, True])
def test_a_label_for_a_row_that_is_gone_never_lands_on_an_older_row_of_its_name(
    model, rows, frozen
):
    adapter = Adapter(model).partial_fit(rows[:400], refs=NAMES)
    if frozen:
        adapter.freeze()
    adapter.partial_fit(rows[400:800], refs=NAMES).partial_fit(rows[800:])
    adapter.label(dict.fromkeys(NAMES, 0))
    assert all(400 <= place < 800 for place in places(adapter, rows))


@pytest.mark.parametrize("returning", [False, True])
@pytest.mark.parametrize("reused", [False, True])
def test_a_ref_that_was_reused_under_another_extractor_does_not_reach_its_older_row(
    model, world, rows, rng, returning, reused
):
    source, labels = world.draw(200, rng)
    first = Adapter(model).partial_fit(rows[:40], refs=NAMES[:40])
    first.label({NAMES[3]: 0})
    between = first.carried_to(SourceModel.fit(source[:, :8], labels))
    between.partial_fit(rows[40:80, :8], refs=NAMES[:40] if reused else NAMES[40:80])

    last = first if returning else Adapter(model, record=between.record)
    last.take_over(between, returning=returning)

    assert last.label({NAMES[3]: 1}).unknown_refs == ([NAMES[3]] if reused else [])
    assert places(last, rows) == {3: 0 if reused else 1}


def test_two_rows_with_one_checksum_keep_a_label_each(model, rows, monkeypatch):
    monkeypatch.setattr("zlib.crc32", lambda _: 7)
    adapter = Adapter(model)
    adapter.teach(rows[:2], [0, 1], ["a", "b"])
    assert places(adapter, rows) == {0: 0, 1: 1}


def test_an_offer_that_no_longer_waits_does_not_capture_the_label_of_a_newer_row(model, rows):
    adapter = Adapter(model).partial_fit(rows[:40], refs=NAMES[:40])
    adapter.review(20)
    adapter.reset()
    adapter.partial_fit(rows[40:80], refs=NAMES[:40]).label(dict.fromkeys(NAMES[:40], 0))
    assert min(places(adapter, rows)) >= 40
