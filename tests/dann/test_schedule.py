import pytest
from msgspec.structs import replace

from streamda import Adapter
from streamda.dann.schedule import NEW_ROWS, Mark, is_due

LAST = Mark(rows_learned=1000, scene=2)


@pytest.mark.parametrize(
    ("change", "period_over", "due"),
    [
        pytest.param({}, True, True, id="new rows at the end of the period"),
        pytest.param({}, False, False, id="new rows within the period"),
        pytest.param({"scene": 3}, False, True, id="a new scene within the period"),
        pytest.param({"rows_learned": 1001}, True, False, id="too few new rows"),
        pytest.param({"rows_learned": NEW_ROWS}, True, True, id="counted afresh after a reset"),
        pytest.param({"frozen": True}, True, False, id="frozen"),
        pytest.param({"feed": "stuck"}, True, False, id="a stuck feed"),
        pytest.param({"in_shadow": True}, True, False, id="a candidate is still being judged"),
    ],
)
def test_a_stream_is_due_only_when_a_tuning_could_help(model, change, period_over, due):
    status = replace(Adapter(model).status(), rows_learned=1000 + NEW_ROWS, scene=2)
    assert is_due(replace(status, **change), LAST, float(period_over)) == due


def test_a_stream_that_gains_nothing_waits_ever_longer_until_a_promotion_or_a_new_scene(model):
    status, last, waits = Adapter(model).status(), Mark(), []
    for _ in range(7):
        status = replace(status, rows_learned=status.rows_learned + NEW_ROWS)
        waits.append(next(periods for periods in range(99) if is_due(status, last, periods)))
        last = last.next(status)
    assert waits == [1, 1, 2, 4, 8, 8, 8]
    status = replace(status, rows_learned=status.rows_learned + NEW_ROWS)
    assert is_due(replace(status, promotions=1), last, 1)
    assert is_due(replace(status, scene=1), last, 0)
