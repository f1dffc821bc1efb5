"""The network that weighs a stream's evidence. It is written once, for numpy and for torch.

It never sees a row's own values, and does not depend on the width or the order of classes. In each
of a few rounds it holds a probability for every row and class. From those, closed-form *experts*
score each row: discriminants in the stream's basis, the votes of similar rows, and others. Small
layers that summarise each row, each class and the whole window then decide how far to trust each
expert. The last round mixes the experts that are affine, which gives the result.

Every array has a leading axis for a batch of windows. Scores are laid out as classes × rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any  # of numpy or of torch
Layer: TypeAlias = Callable[[str, Array, int], Array]  # a linear layer's name, inputs and width

ROUNDS = 4
HIDDEN = 32


class Inputs(NamedTuple):
    """The inputs for n rows, k classes and a basis of r axes. Rows have a length of about 1."""

    points: Array  # n × r: the centred rows
    mean: Array  # 1 × r: their mean
    anchors: Array  # k × r: the source's class means
    covariance: Array  # r × r: the source's covariance within classes
    dims: Array  # 1 × 1: r, before any padding
    projector: Array  # n × r: turns scores of the rows into the weights of their ridge regression
    links: Array  # n × n: each row's weights over its nearest neighbours
    runs: Array  # 1 × 1: how much rows resemble their neighbours in time
    logits: Array  # k × n: the source model's logits
    class_logits: Array  # k × k: its logits for each class's mean, one class a column
    opinions: Array  # 4 × k × n: votes of source rows and cosines to classes, raw and centred
    labels: Array  # k × n: one-hot, or zeros for a row without a known class
    row_figures: Array  # several × n; the first marks labelled rows, the second "unknown" ones
    figures: Array  # 1 × several: statistics of the whole window


class Outputs(NamedTuple):
    """Logits are `source_gain` × the source model's + `weights` × a row's point + `bias`."""

    source_gain: Array  # 1 × 1
    weights: Array  # k × r
    bias: Array  # k × 1
    unknown_weights: Array  # 1 × r: with `unknown_bias`, it gives the logit of "unknown"
    unknown_bias: Array  # 1 × 1
    accuracies: Array  # 1 × 2: the estimated accuracy of the source model, and of this one
    row_logits: list[Array]  # k × n for each round, which only training reads
    known: Array  # 1 × n: the chance that a row is of a source class


class _Head(NamedTuple):
    """An expert that is affine in the point, with its scores of the window's rows."""

    weights: Array
    bias: Array
    scores: Array


class Network:
    """One forward pass. `xp` is the module numpy or torch, and `layer` applies a linear layer."""

    def __init__(self, xp: Any, layer: Layer, inputs: Inputs) -> None:
        self._xp, self._layer, self._inputs = xp, layer, inputs
        self._classes = inputs.logits.shape[-2]
        self._leverage = (inputs.projector * inputs.points).sum(-1)[:, None]
        self._source_spread = self._spread(inputs.logits)
        self._mean_logits = inputs.logits.mean(-1, keepdims=True)
        self._centred_logits = inputs.logits - self._mean_logits

    def forward(self) -> Outputs:
        xp, layer, inputs = self._xp, self._layer, self._inputs
        raw = inputs.logits / self._source_spread
        centred = self._centred_logits / self._spread(self._centred_logits)
        fixed = self._fixed_experts(raw, centred)
        told, told_unknown = inputs.row_figures[:, :1], inputs.row_figures[:, 1:2]

        logits = 3 * (raw + centred) + 1.5 * inputs.opinions[:, :2].sum(1) + 8 * inputs.labels
        state = layer("start", inputs.figures, HIDDEN)
        row_state = layer("start_rows", inputs.row_figures.mT, HIDDEN)
        known = 1 - told_unknown
        trust, row_logits = known, []
        for turn in range(ROUNDS):
            chances = self._softmax(logits)
            knobs = layer(f"knobs{turn}.out", state, 6)
            weights = trust * (1 + told * self._positive(knobs[..., 5:] + 1))
            heads, shift, class_figures = self._heads(chances, weights, knobs)
            experts = self._experts(chances, heads, shift)

            # Each expert's score for a row, averaged over the row's present probabilities.
            agreement = [(each * chances[:, None]).sum(-2) for each in (fixed, experts)]
            rows = layer(f"rows{turn}", xp.concatenate(agreement, 1).mT, HIDDEN)
            row_state = (rows + row_state + layer(f"tell_rows{turn}", state, HIDDEN)).clip(0)
            members = chances @ row_state / (chances.sum(-1, keepdims=True) + 0.5)
            classes = layer(f"classes{turn}", xp.concatenate([members, class_figures], -1), HIDDEN)
            classes = classes.clip(0)
            pooled = [
                state,
                classes.mean(1, keepdims=True),
                chances.mean(-1)[:, None] @ classes,
                told @ row_state / (told.sum(-1, keepdims=True) + 1),
            ]
            summary = layer(f"window{turn}", xp.concatenate(pooled, -1), HIDDEN).clip(0)
            state = state + layer(f"update{turn}", summary, HIDDEN)
            classes = (classes + layer(f"tell_classes{turn}", state, HIDDEN)).clip(0)
            class_bias = 3 * layer(f"bias{turn}.out", classes, 1)
            if turn == ROUNDS - 1:
                break

            count = fixed.shape[1]
            choices = count + experts.shape[1] + 2
            gates = layer(f"gates{turn}.out", row_state, choices)
            gates = (gates + layer(f"shared_gates{turn}.out", state, choices)).mT[:, :, None]
            mixed = (gates[:, :count] * fixed).sum(1) + (gates[:, count:-2] * experts).sum(1)
            logits = 0.6 * logits + 2 * heads[0].scores + 2 * mixed + class_bias
            known = self._sigmoid(3 * gates[:, -1] + 2) * (1 - told) + told - told_unknown
            trust = 2 * self._sigmoid(2 * gates[:, -2]) * known
            row_logits.append(logits)
        return self._outputs(state, heads, shift, class_bias, known, row_logits)

    def _fixed_experts(self, raw: Array, centred: Array) -> Array:
        """Return the scores that do not change from round to round."""
        inputs, source = self._inputs, self._softmax(8 * raw)
        spread_labels = inputs.labels @ inputs.links.mT
        own = [self._lag(raw), source, source @ inputs.links.mT, self._lag(centred)]
        own += [self._softmax(8 * centred), 2 * inputs.labels, 2 * spread_labels]
        return self._xp.concatenate([self._xp.stack(own, 1), inputs.opinions], 1)

    def _heads(
        self, chances: Array, weights: Array, knobs: Array
    ) -> tuple[list[_Head], Array, Array]:
        """Return three affine experts, the source logits of the class mix, and class figures."""
        xp, inputs, points = self._xp, self._inputs, self._inputs.points
        weighted = chances * weights
        mass = weighted.sum(-1, keepdims=True) + 1e-3
        total = mass.sum(-2, keepdims=True)
        mix, sums = mass / total, weighted @ points

        # The stream's class means shrink to the source's, with or without the camera's offset.
        middle = mix.mT @ inputs.anchors
        apart, unmoved = inputs.anchors - middle, self._sigmoid(2 * knobs[..., :1])
        anchors = self._factor(knobs[..., 4:5] / 2) * apart + unmoved * (middle - inputs.mean)
        hold = (4 + 0.2 * points.shape[1] / self._classes) * self._factor(2 * knobs[..., 1:2])
        means = (sums + hold * anchors) / (mass + hold)

        cross = (mass / 2 * means - sums).mT @ means
        scatter = ((points.mT * weights) @ points + cross + cross.mT) / total
        own = self._sigmoid(2 * knobs[..., 2:3] - 0.7)
        covariance = own * scatter + (1 - own) * inputs.covariance
        identity = xp.eye(points.shape[-1], dtype=points.dtype)
        variance = (covariance * identity).sum((-2, -1), keepdims=True) / inputs.dims
        ridge = 0.3 * self._factor(2 * knobs[..., 3:4]) * variance + 1e-4
        precision = xp.linalg.inv(covariance + ridge * identity)

        centre = means.mean(-2, keepdims=True)
        directions = (means - centre) @ precision
        sizes = (directions * (means - centre)).sum(-1, keepdims=True).clip(1e-6)
        bias = -directions @ centre.mT
        targets = weighted - mix * weights
        regression = targets @ inputs.projector
        # Each row gets its leave-one-out score.
        left_out = regression @ points.mT - self._leverage * targets
        heads = [
            self._head(directions / sizes**0.5, bias / sizes**0.5),
            self._head(directions, bias - sizes / 2),
            _Head(regression, 0 * bias, left_out / (1 - self._leverage).clip(0.1)),
        ]

        found = sums / mass
        found_size, source_size, overlap = (
            (left @ precision * right).sum(-1, keepdims=True)
            for left, right in ((found, found), (apart, apart), (found, apart))
        )
        found_size, source_size = found_size + 1e-4, source_size + 1e-4
        figures = [
            xp.log(self._classes * mix + 0.02) / 1.5,
            2 * overlap / (found_size * source_size) ** 0.5 - 1,
            xp.log(found_size / source_size).clip(-5, 5) / 2,
            xp.log(mass + 1) / 2 - 1.5,
            xp.log(found_size + 0.1) / 2 - 1,
            xp.log(inputs.labels.sum(-1, keepdims=True) + 1),
        ]
        return heads, inputs.class_logits @ mix, xp.concatenate(figures, -1)

    def _head(self, weights: Array, bias: Array) -> _Head:
        """Return an expert whose scores are centred over the classes and have unit spread."""
        weights, bias = (each - each.mean(-2, keepdims=True) for each in (weights, bias))
        scores = weights @ self._inputs.points.mT + bias
        spread = self._spread(scores)
        return _Head(weights / spread, bias / spread, scores / spread)

    def _experts(self, chances: Array, heads: list[_Head], shift: Array) -> Array:
        xp, inputs = self._xp, self._inputs
        prototypes, discriminant, regression = (each.scores for each in heads)
        near = chances @ inputs.links.mT
        in_time = inputs.runs * (xp.roll(chances, 1, -1) + xp.roll(chances, -1, -1))
        shifted = self._centred_logits + shift
        scores = [chances, near, near @ inputs.links.mT, in_time, 2 * regression]
        scores += [self._lag(prototypes), self._softmax(8 * prototypes), self._lag(discriminant)]
        return xp.stack([*scores, self._lag(shifted / self._spread(shifted))], 1)

    def _outputs(
        self,
        state: Array,
        heads: list[_Head],
        shift: Array,
        class_bias: Array,
        known: Array,
        row_logits: list[Array],
    ) -> Outputs:
        xp, inputs = self._xp, self._inputs
        gates = self._layer("mix.out", state, 9)
        gain = 4 * self._positive(2 * gates[..., :1] + 0.5) / self._source_spread
        offset = 3 * gates[..., 5:6] * shift - (3 * gates[..., 4:5] + 0.3) * self._mean_logits
        weights, bias = 0, gain * offset + class_bias
        for place, head in enumerate(heads, 1):
            share = 4 * self._positive(2 * gates[..., place : place + 1] - 1)
            weights, bias = weights + share * head.weights, bias + share * head.bias
        bias = bias - bias.mean(-2, keepdims=True)
        logits = gain * inputs.logits + weights @ inputs.points.mT + bias

        # "Unknown" wins if a row's best logit is under a threshold, which rises for doubted rows.
        best = xp.amax(logits, -2, keepdims=True)
        level = best.mean(-1, keepdims=True)
        scatter = (((best - level) ** 2).mean(-1, keepdims=True) + 1e-6) ** 0.5
        doubted = (known.mean(-1, keepdims=True) - known) @ inputs.projector
        unknown_weights = 4 * scatter * self._positive(2 * gates[..., 6:7]) * doubted
        bar = level * (1 + gates[..., 7:8] / 2) + scatter * (3 * gates[..., 8:] - 1.5)

        chances = self._softmax(logits)
        views = [chances, chances @ inputs.links.mT, self._softmax(8 * inputs.logits)]
        agreements = [(chances * each).sum(-2).mean(-1)[:, None, None] for each in views]
        summary = self._layer("judge", xp.concatenate([state, *agreements], -1), HIDDEN).clip(0)
        accuracies = self._sigmoid(
            2 * self._layer("accuracy.out", summary, 2) + 4 * agreements[1] - 2
        )
        return Outputs(gain, weights, bias, unknown_weights, bar, accuracies, row_logits, known)

    def _spread(self, scores: Array) -> Array:
        """Return how far a row's centred scores typically lie apart: 1 for one-hot rows."""
        power = (scores * scores).mean((-2, -1), keepdims=True)
        return (power * self._classes**2 / (self._classes - 1) + 1e-8) ** 0.5

    def _lag(self, scores: Array) -> Array:
        """Return how far each class's score is behind the row's best."""
        return (scores - self._xp.amax(scores, -2, keepdims=True)).clip(-1.5)

    def _softmax(self, scores: Array) -> Array:
        # The floor keeps out subnormal numbers, which make arithmetic many times slower.
        odds = self._xp.exp((scores - self._xp.amax(scores, -2, keepdims=True)).clip(-20))
        return odds / odds.sum(-2, keepdims=True)

    def _sigmoid(self, values: Array) -> Array:
        return 0.5 + 0.5 * self._xp.tanh(values / 2)

    def _positive(self, values: Array) -> Array:
        return self._xp.logaddexp(values, 0 * values)

    def _factor(self, values: Array) -> Array:
        return self._xp.exp(values.clip(-4, 4))
