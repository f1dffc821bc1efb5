"""DANN with rounds of pseudo-labels, as a residual on the stream's aligned model."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamda.tuning.graph import INPUT, Graph
from streamda.tuning.job import Job

HIDDEN = 64


def tune(job: Job) -> bytes:
    given, settings, aligned = job.input, job.settings, job.input.aligned
    torch.manual_seed(job.seed)

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32)

    source = given.source_rows @ given.basis
    target = (given.target_rows * given.gain - given.offset) @ given.basis
    size = float(source.std())
    points = tensor(np.r_[source, target] / size)
    seen = np.r_[(given.source_rows + given.offset) / given.gain, given.target_rows]
    start = tensor(aligned.logits(seen * given.scale + given.centre))
    labels = torch.tensor(np.r_[given.source_labels, given.target_labels]).long()
    is_target = torch.arange(len(points)) >= len(source)
    features = nn.Linear(points.shape[1], HIDDEN)
    classifier, critic = nn.Linear(HIDDEN, start.shape[1]), nn.Linear(HIDDEN, 1)
    nn.init.zeros_(classifier.weight)
    nn.init.zeros_(classifier.bias)
    optimiser = torch.optim.Adam(nn.ModuleList([features, classifier, critic]).parameters(), 3e-3)
    known = labels
    for _ in range(settings.rounds):
        for _ in range(settings.steps):
            hidden = features(points).relu()
            mirrored = hidden.detach() + settings.adversarial * (hidden.detach() - hidden)
            logits = start + classifier(hidden)
            loss = functional.cross_entropy(logits, known, ignore_index=-1)
            loss += functional.binary_cross_entropy_with_logits(
                critic(mirrored)[:, 0], is_target.float()
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        confidence, guess = logits.detach().softmax(1).max(1)
        known = torch.where((labels < 0) & (confidence > settings.threshold), guess, labels)

    graph = Graph(len(aligned.centre))
    centred = graph.apply("Sub", INPUT, aligned.centre)
    projection = (given.gain / given.scale)[:, None] * given.basis / size
    origin = (aligned.centre - given.centre) @ projection - given.offset @ given.basis / size
    result = graph.affine(centred, projection, origin)
    result = graph.affine(result, features.weight.detach().T, features.bias.detach())
    result = graph.apply("Relu", result)
    result = graph.affine(result, classifier.weight.detach().T, classifier.bias.detach())
    result = graph.apply("Add", result, graph.affine(centred, aligned.weights, aligned.bias))
    return graph.finish(result, "logits", start.shape[1])
