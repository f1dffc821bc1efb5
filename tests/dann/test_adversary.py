import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

torch = pytest.importorskip("torch", reason="needs the train extra")

from streamda.dann.adversary import DomainHead, boundary_loss, reverse_gradient  # noqa: E402


def test_reversal_keeps_the_values_and_turns_the_gradient():
    values = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    passed = reverse_gradient(values, 0.25)
    passed.square().sum().backward()
    assert passed.tolist() == [1, -2, 3]
    assert values.grad.tolist() == [-0.5, 1, -1.5]


def what_the_head_learns(scores, classes, domains):
    """By how much it lowers its loss."""
    head = DomainHead(torch.tensor(domains), 2)
    head.condition_on(torch.eye(2)[classes])
    optimiser, losses = torch.optim.SGD(head.parameters(), 1), []
    for _ in range(20):
        optimiser.zero_grad()
        (loss := head.loss(torch.tensor(scores).float())).backward()
        optimiser.step()
        losses.append(loss.item())
    return losses[0] - losses[-1]


def test_the_head_tells_a_camera_by_a_moved_class_and_not_by_its_class_mix():
    rng, domains = np.random.default_rng(0), np.repeat([0, 1, 2], 300)
    classes = (rng.random(900) < np.array([0.5, 0.1, 0.8])[domains]).astype(int)
    scores = np.eye(2)[classes] + rng.normal(scale=0.1, size=(900, 2))
    assert what_the_head_learns(scores, classes, domains) < 0.002
    scores[(domains == 2) & (classes == 1)] += 0.5
    assert what_the_head_learns(scores, classes, domains) > 0.1


def test_the_boundary_loss_is_the_symmetric_divergence_from_one_half():
    logits = 3 * np.random.default_rng(0).normal(size=(9, 4))
    unknown = softmax(logits, axis=1)[:, -1]
    coins, half = np.c_[unknown, 1 - unknown], np.full((9, 2), 0.5)
    expected = np.mean(entropy(coins, half, axis=1) + entropy(half, coins, axis=1))
    assert float(boundary_loss(torch.tensor(logits))) == pytest.approx(expected)
