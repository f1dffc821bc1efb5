import numpy as np
import pytest

from streamda.model.predictor import Predictor


@pytest.mark.parametrize("outputs", [2, 24, 25, 300])
def test_a_row_alone_gets_the_answer_that_it_gets_in_a_batch(outputs):
    rng = np.random.default_rng(0)
    shapes = (16,), (16, outputs), (outputs,), (40, 16)
    *affine, rows = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    rows[:8] *= np.float32([1e3, 1e20, 1e31, -1e31, 1e37, -1e37, 0, 1e-30])[:, None]
    rows[8] = 3e38
    predictor = Predictor(1, "aligned", *affine)
    with np.errstate(over="ignore", invalid="ignore"):
        answers, probabilities, odds = zip(*map(predictor.classify_row, rows), strict=True)
    together, confidence = predictor.classify(rows)
    # Which class a sum that overflows favours depends on the order of its terms.
    assert [*answers[:8], *answers[9:]] == together[:8] + together[9:]
    assert probabilities[:8] + probabilities[9:] == pytest.approx(
        confidence[:8] + confidence[9:], abs=1e-5
    )
    tables = np.array(odds)[9:] * np.array(probabilities)[9:, None]
    np.testing.assert_allclose(tables, predictor.probabilities(rows[9:]), atol=1e-5)
    assert 0 < probabilities[8] <= 1
