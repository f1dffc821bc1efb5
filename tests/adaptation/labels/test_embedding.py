"""A label is one entry of the record, whichever extractors its picture was embedded by."""

from dataclasses import replace

import pytest

from streamda import Adapter
from streamda.adaptation.labels.view import key_of
from streamda.records.record import Record


@pytest.fixture
def adapters(model, shifted):
    """One record under two extractors, with ten labels that were given under the first."""
    first = Adapter(replace(model, extractor="first"))
    first.teach(shifted.rows[:10], shifted.labels[:10], [f"{n}.jpg" for n in range(10)])
    return first, Adapter(replace(model, extractor="second"), record=first.record)


def embed(adapter, rows, held=()):
    vectors = {key_of(row): rows[int(row.ref[:-4])] for row in adapter.store.view.unembedded}
    adapter.store.embed(vectors, held)
    adapter.follow_record()


def test_embedded_labels_are_learned_from_and_changes_hold_under_both_extractors(
    adapters, model, shifted
):
    first, second = adapters
    second.partial_fit(shifted.rows[200:400])
    before, version = first.labels(), second.status().version
    assert (second.status().labels, second.status().labels_unembedded) == (0, 10)

    embed(second, rows := shifted.rows[:10] + 0.01)
    assert second.labels() == before and second.status().version > version
    assert (second.labelled().rows == rows).all()

    other = next(name for name in model.classes.tolist() if name != before[0].label)
    second.label({"0.jpg": other, before[1].id: None})
    assert first.labels() == second.labels()
    assert first.labelled().refs == [f"{n}.jpg" for n in (*range(2, 10), 0)]
    assert first.labelled().labels[-1] == other
    assert (first.labelled().rows == shifted.rows[[*range(2, 10), 0]]).all()


def test_embedding_neither_undoes_a_withdrawal_in_another_copy_nor_a_reset(adapters, shifted):
    first, second = adapters
    copy = Adapter(first.model, record=Record(first.record.entries()))
    copy.label({"0.jpg": None})
    first.reset()
    embed(second, shifted.rows)

    copy.record.merge(second.record.entries())
    second.record.merge(copy.record.entries())
    for each in copy, second:
        assert [(x.ref, x.in_use) for x in each.labels()] == [
            (f"{n}.jpg", False) for n in range(1, 10)
        ]


def test_vectors_of_models_that_are_no_longer_held_are_dropped(adapters, model, shifted):
    first, last = adapters
    for number in range(5):
        earlier, last = last, Adapter(replace(model, extractor=str(number)), record=first.record)
        embed(last, shifted.rows, held=[earlier.store.kind])
    kinds = [each.kind.extractor for each in last.store.view.rows[0].vectors]
    assert kinds == ["first", "3", "4"]
