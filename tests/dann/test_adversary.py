import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

torch = pytest.importorskip("torch", reason="needs the train extra")

from streamda.dann.loop import boundary_loss, reverse_gradient  # noqa: E402


def test_reversal_keeps_the_values_and_turns_the_gradient():
    values = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    passed = reverse_gradient(values, 0.25)
    passed.square().sum().backward()
    assert passed.tolist() == [1, -2, 3]
    assert values.grad.tolist() == [-0.5, 1, -1.5]


def test_the_boundary_loss_is_the_symmetric_divergence_from_one_half():
    logits = 3 * np.random.default_rng(0).normal(size=(9, 4))
    unknown = softmax(logits, axis=1)[:, -1]
    coins, half = np.c_[unknown, 1 - unknown], np.full((9, 2), 0.5)
    expected = np.mean(entropy(coins, half, axis=1) + entropy(half, coins, axis=1))
    assert float(boundary_loss(torch.tensor(logits))) == pytest.approx(expected)
