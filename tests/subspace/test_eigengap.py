import math

import numpy as np
import pytest

from streamda.subspace.eigengap import deviation_bound, max_dims

SOURCE = np.array([9.0, 5.0, 4.9, 1.0, 0.9])
TARGET = np.array([8.0, 6.0, 5.8, 2.0, 1.9])
DELTA = 2 / math.e**2  # makes c = 2


def test_the_bound_matches_a_case_worked_by_hand():
    # 8 × 1 × 3 × 2 × (1 / (10 × 4) + 1 / (20 × 2))
    assert deviation_bound(SOURCE, TARGET, 100, 400, 1, 3, DELTA) == pytest.approx(2.4)
    bound = deviation_bound(SOURCE, TARGET, 100, 400, 3, 3, DELTA)
    assert bound == pytest.approx(48 * math.sqrt(27) * (1 / 39 + 1 / 76))


@pytest.mark.parametrize(
    ("target", "rows", "dims"),
    [(np.ones(5), 100, 1), (TARGET, 0, 1), (TARGET, 9, 0), (TARGET, 9, 5)],
)
def test_the_bound_is_infinite_without_a_gap_or_without_rows(target, rows, dims):
    assert deviation_bound(SOURCE, target, 100, rows, dims, 1, 0.1) == math.inf


def test_the_rule_opens_exactly_where_the_gap_reaches_its_threshold():
    # d = 1 needs a gap of 16 × 2 / (γ × 10), and the smaller gap is 2.
    assert max_dims(SOURCE, TARGET, 100, 400, 1, 1.59, DELTA) == 0
    assert max_dims(SOURCE, TARGET, 100, 400, 1, 1.61, DELTA) == 1


def test_the_rule_takes_the_largest_size_even_past_one_that_fails():
    assert deviation_bound(SOURCE, TARGET, 100, 100, 2, 1, DELTA) > 5
    assert max_dims(SOURCE, TARGET, 100, 100, 1, 5, DELTA) == 3


def test_the_size_grows_with_evidence_and_keeps_the_bound_under_gamma():
    variances = 1 / np.arange(1, 200)
    sizes = [max_dims(variances, variances, 1e9, rows, 1, 100, 0.1) for rows in (1e2, 1e4, 1e6)]
    assert 0 < sizes[0] < sizes[1] < sizes[2]
    assert deviation_bound(variances, variances, 1e9, 1e6, sizes[2], 1, 0.1) <= 100


@pytest.mark.parametrize("target", [np.ones(5), np.ones(1), np.ones(0)])
def test_the_rule_stays_closed_without_a_gap(target):
    assert max_dims(SOURCE, target, 1e9, 1e9, 1, math.inf, 0.1) == 0


@pytest.mark.parametrize(("gamma", "delta", "name"), [(1, 1.5, "delta"), (0, 0.1, "gamma")])
def test_impossible_settings_are_refused(gamma, delta, name):
    with pytest.raises(ValueError, match=name):
        max_dims(SOURCE, TARGET, 100, 100, 1, gamma, delta)
