"""What one tuning adds to the aligned model, part by part, beside skada's DANN.

    python -m benchmarks.tuning DATA

An adapter learns the first two thirds of a stream, 1,024 rows at most. Every model is then made
from that one state and scored on the rest of the stream, which none of them has seen.
"""

import argparse
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from benchmarks.tuning_peer import skada_predictions
from harness.fleets import accuracy, fleets
from harness.suites import ALL_SUITES, HELD_OUT, Domain
from streamda import Adapter, SourceModel
from streamda.adaptation.guard.trials import TrialParameters
from streamda.adaptation.settings import Setting
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix
from streamda.model.predictor import Predictor
from streamda.tuning.dann import Training
from streamda.tuning.export import to_onnx
from streamda.tuning.job import Job, TuningSettings
from streamda.tuning.runtime import OnnxNetwork, open_session
from streamda.tuning.trainer import ProcessTrainer
from streamda.tuning.training import run

LEARNED_ROWS = 1024
KNOWN, FIRST_UNKNOWN = 10, 20  # office31's classes in the partial and open settings
CLOSED = ("office31", "surf", "digits", "parking", *HELD_OUT)
VARIANTS = {
    "DANN alone": TuningSettings(threshold=1, neighbours=0),
    "+ rounds": TuningSettings(neighbours=0),
    "+ neighbours (default)": TuningSettings(),
    "default, no adversary": TuningSettings(adversarial=0),
}
DEFAULT = "+ neighbours (default)"

Measure = Callable[[Indices, Indices], float]


class Task(NamedTuple):
    frozen: Predictor
    given: TuningInput
    truth: Indices  # of the rows trained on; it only scores the pseudo-labels
    rows: Matrix  # the rest of the stream
    labels: Indices


class Round(NamedTuple):
    score: float
    pseudo_labels: int
    right: int


def hos(predicted: Indices, labels: Indices) -> float:
    """The harmonic mean of the known classes' mean recall and the recall of "unknown"."""
    *known, unknown = (np.mean(predicted[labels == label] == label) for label in np.unique(labels))
    return float(200 * np.mean(known) * unknown / (np.mean(known) + unknown))


def tasks(data: Path, suite: str, setting: Setting, seeds: int) -> Iterator[Task]:
    for fleet in fleets(data, suite):
        source = Domain(fleet.name, *fleet.source()[:2])
        if setting == "open":
            source = _only(source, source.labels < KNOWN)
        model = SourceModel.fit(source.features, source.labels)
        for seed in range(1 if ALL_SUITES[suite].recorded else seeds):
            for stream in fleet.cameras(seed=seed):
                if setting == "open":
                    kept = (stream.labels < KNOWN) | (stream.labels >= FIRST_UNKNOWN)
                    stream = _only(stream, kept)
                    stream = stream._replace(labels=np.minimum(stream.labels, KNOWN))
                elif setting == "partial":
                    stream = _only(stream, stream.labels < KNOWN)
                yield _task(Adapter(model, setting=setting), stream)


def _only(domain: Domain, chosen: np.ndarray) -> Domain:
    return Domain(domain.name, domain.features[chosen], domain.labels[chosen])


def _task(adapter: Adapter, stream: Domain) -> Task:
    frozen, cut = adapter.predictor, min(len(stream.labels) * 2 // 3, LEARNED_ROWS)
    while (
        given := adapter.partial_fit(stream.features[adapter.status().rows : cut]).tuning_input()
    ) is None:
        cut += 64  # a change of scene came just before the cut
        if cut >= len(stream.labels):
            raise RuntimeError(f"{stream.name} cannot be tuned: {adapter.status().held_back}")
    learned = adapter.model.standardise(stream.features[:cut])
    places = (2 * given.target_rows @ learned.T - np.square(learned).sum(1)).argmax(1)
    return Task(frozen, given, stream.labels[places], stream.features[cut:], stream.labels[cut:])


def served(task: Task, network: bytes) -> Predictor:
    """The model that a network makes once it has earned its whole share."""
    return replace(
        task.given.aligned,
        kind="tuned",
        network=OnnxNetwork(network),
        share=TrialParameters.largest_share,
    )


def rounds(task: Task, settings: TuningSettings, measure: Measure) -> Iterator[Round]:
    """The score after each round, and the pseudo-labels that the round was trained on."""
    training = Training(Job(task.given, settings))
    for _ in range(settings.rounds):
        labels = training.labels
        training.run_round()
        predicted = served(task, training.export()).logits(task.rows).argmax(1)
        yield Round(measure(predicted, task.labels), sum(labels >= 0), sum(labels == task.truth))


def compare(name: str, group: Iterable[Task], by_round: list[list[str]]) -> list[str]:
    """One row of the main table. Adds the same streams' rows to `by_round`."""
    scores, histories = defaultdict(list), defaultdict(list)
    for task in group:
        is_open = task.given.setting == "open"
        measure = hos if is_open else accuracy
        for model, predictor in (("frozen", task.frozen), ("aligned", task.given.aligned)):
            scores[model].append(measure(predictor.logits(task.rows).argmax(1), task.labels))
        for variant, settings in VARIANTS.items():
            histories[variant].append(list(rounds(task, settings, measure)))
            scores[variant].append(histories[variant][-1][-1].score)
        if not is_open:  # skada's DANN has no "unknown"
            scores["skada"].append(measure(skada_predictions(task.given, task.rows), task.labels))
    for variant in ("+ rounds", DEFAULT):
        cells = [
            f"{score:.1f}" + (f" ({count:.0f}, {right / count:.0%})" if count else "")
            for score, count, right in np.mean(histories[variant], axis=0)
        ]
        by_round.append([name, variant, *cells])
    gains = np.subtract(scores[DEFAULT], scores["aligned"])
    means = [
        f"{np.mean(scores[model]):.1f}" if scores[model] else "–"
        for model in ("frozen", "aligned", *VARIANTS, "skada")
    ]
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return [name, str(len(gains)), *means, f"{gains.mean():+.1f} ± {error:.1f}"]


def print_cost(task: Task) -> None:
    """One tuning in a fresh process, as the daemon runs it, and its export."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with closing(ProcessTrainer(cpu_share=1)) as trainer:
        network = trainer.submit(Job(task.given)).result()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cold = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    start = time.process_time()
    run(Job(task.given))
    warm = time.process_time() - start
    model = served(task, network)
    export = to_onnx(model, range(len(model.bias)))
    (exported,) = open_session(export).run(None, {"features": task.rows})
    print(
        f"One tuning at width {task.rows.shape[1]:,}: {cold:.1f} CPU-seconds in a new process,"
        f" {warm:.1f} in a warm one. The network takes {len(network) / 1e3:,.0f} kB, and the"
        f" export is within {np.abs(exported - model.probabilities(task.rows)).max():.0e} of it."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="orders of each shuffled stream")
    everything = [*CLOSED, "partial", "open"]
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    options = parser.parse_args()

    def group(name: str) -> Iterator[Task]:
        suite, setting = (name, "closed") if name in CLOSED else ("office31", name)
        return tasks(options.data, suite, setting, options.seeds)

    by_round: list[list[str]] = []
    print_table(
        ["", "streams", "frozen", "aligned", *VARIANTS, "skada", "default − aligned"],
        (compare(name, group(name), by_round) for name in options.only),
    )
    print_table(["", "", *(f"round {n + 1}" for n in range(TuningSettings.rounds))], by_round)
    print_cost(next(group("office31")))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
