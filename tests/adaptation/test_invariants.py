"""What holds for every adapter, whatever its settings and whatever it is sent."""

from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.synthetic import World
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, adapted, arrays, learned, offset

SEEDED = settings(max_examples=20, deadline=None, derandomize=True, database=None)
SETTINGS = st.fixed_dictionaries(
    {"setting": st.sampled_from(["closed", "partial", "open"]), "observe_only": st.booleans()}
)
FAULTS = {
    "none": lambda rows: rows,
    "moved": lambda rows: rows + rows[0],
    "stuck": lambda rows: np.tile(rows[0], (len(rows), 1)),
    "zero": np.zeros_like,
    "tiny": lambda rows: 1e-30 * rows,
    "loud": lambda rows: 1e3 * rows,
    "huge": lambda rows: 1e37 * rows,
    "another extractor": lambda rows: rows[:, ::-1],
    "one feature": lambda rows: rows * (np.arange(rows.shape[1]) == 0),
}
EPISODES = st.lists(
    st.tuples(st.sampled_from(list(FAULTS)), st.integers(1, 200), st.booleans()),
    min_size=1,
    max_size=5,
)


def stream_of(world, episodes):
    rng, parts, feedback = np.random.default_rng(0), [], []
    for fault, count, labelled in episodes:
        rows, labels = world.draw(count, rng)
        parts.append(FAULTS[fault](rows + offset(world)))
        feedback += labels.tolist() if labelled else [None] * count
    return np.concatenate(parts), feedback


def assert_sound(adapter, rows):
    assert all(np.isfinite(array).all() for array in arrays(adapter.state()))
    assert np.allclose(adapter.predict_proba(rows).sum(1), 1, atol=1e-4)


@pytest.mark.filterwarnings("error")
@settings(SEEDED, max_examples=60)
@given(SETTINGS, EPISODES)
def test_state_and_answers_stay_finite(world, model, chosen, episodes):
    rows, labels = stream_of(world, episodes)
    adapter = Adapter(model, **chosen).partial_fit(rows, labels)
    assert_sound(adapter, rows)
    assert adapter.status().rows == len(rows)


@SEEDED
@given(SETTINGS, EPISODES, st.lists(st.integers(0, 90), max_size=4))
def test_neither_batching_nor_predicting_changes_the_state(world, model, chosen, episodes, sizes):
    rows, labels = stream_of(world, episodes)
    piecewise, start, sizes = Adapter(model, **chosen), 0, cycle([*sizes, 7])
    while start < len(rows):
        batch = slice(start, start := start + next(sizes))
        piecewise.predict(rows[batch])
        piecewise.partial_fit(rows[batch], labels[batch])
    assert learned(piecewise) == learned(Adapter(model, **chosen).partial_fit(rows, labels))


@SEEDED
@given(SETTINGS, EPISODES, st.floats(0, 1))
def test_a_restored_adapter_goes_on_as_the_original(world, model, chosen, episodes, share):
    rows, labels = stream_of(world, episodes)
    cut = int(share * len(rows))
    original = Adapter(model, **chosen).partial_fit(rows[:cut], labels[:cut])
    snapshot, restored = original.state(), Adapter(model, **chosen)
    original.partial_fit(rows[cut:], labels[cut:])
    restored.restore(snapshot)
    assert learned(restored.partial_fit(rows[cut:], labels[cut:])) == learned(original)
    assert np.array_equal(restored.predict_proba(rows), original.predict_proba(rows))


def test_batches_of_1_3_0_and_500_rows_are_as_one_batch(rng):
    world = World(width=32)
    model, rows = SourceModel.fit(*world.draw(800, rng)), world.draw(504, rng)[0] + offset(world)
    piecewise = Adapter(model)
    for batch in np.split(rows, [1, 4, 4]):
        assert len(piecewise.predict(batch)) == len(batch)
        piecewise.partial_fit(batch)
    assert piecewise.status().rows == 504
    assert piecewise.status().dims > 3
    assert learned(piecewise) == learned(Adapter(model).partial_fit(rows))


def test_rows_are_neither_changed_nor_kept(world, model, rng):
    rows = world.draw(101, rng)[0]
    buffer = rows.copy()
    adapter = Adapter(model).partial_fit(buffer)
    assert np.array_equal(buffer, rows)
    buffer[:] = 0
    assert learned(adapter) == learned(Adapter(model).partial_fit(rows))


def test_a_stream_of_width_768_stays_within_1_megabyte(rng):
    world = World(width=768, classes=10, separation=8)
    adapter = Adapter(SourceModel.fit(*world.draw(600, rng)))
    for _ in range(12):
        adapter.partial_fit(world.draw(1000, rng)[0] + offset(world, 0.3))
        assert sum(array.nbytes for array in arrays(adapter.state())) < 10**6


@pytest.mark.parametrize(
    ("spoil", "labels", "message"),
    [
        (lambda rows: np.r_[rows, np.nan * rows[:1]], None, "row 201, value 1 is missing, NaN"),
        (
            lambda rows: np.r_[rows, np.inf * rows[:1]],
            None,
            "row 201, value 1 is missing, NaN, infinite",
        ),
        (lambda rows: rows[:, 1:], None, "47 values; the model takes 48"),
        (lambda rows: rows, [0] * 199, "200 rows need 200 labels, but 199 came"),
        (lambda rows: rows, [0] * 199 + ["bus"], "no class 'bus'"),
    ],
)
def test_bad_input_is_refused_whole(world, model, rng, spoil, labels, message):
    adapter = adapted(world, model, rng, 100)
    before = learned(adapter)
    with pytest.raises(ValueError, match=message):
        adapter.partial_fit(spoil(world.draw(200, rng)[0]), labels)
    assert learned(adapter) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: (62_000 + 300 * rows).clip(max=65_504).astype(np.float16),
        lambda rows: (128 + 12 * rows).clip(0, 255).astype(np.uint8),
    ],
    ids=["float16", "uint8"],
)
def test_small_types_are_adapted_to_even_near_their_limits(world, rng, convert):
    (features, labels), (rows, truth) = world.draw(800, rng), world.draw(800, rng)
    model, rows = SourceModel.fit(convert(features), labels), convert(rows + offset(world))
    adapter = Adapter(model).partial_fit(rows).partial_fit(np.zeros_like(rows[:3]))
    assert_sound(adapter, np.zeros_like(rows))
    assert accuracy(adapter, rows, truth) > accuracy(model, rows, truth) + 0.1


@pytest.mark.parametrize(
    "bad", [{"setting": "ajar"}, {"gamma": 0}, {"gamma": np.nan}, {"delta": 1}, {"half_life": 1}]
)
def test_senseless_settings_are_refused_by_name(model, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Adapter(model, **bad)
