"""Labels that were acknowledged must outlast kill -9 at any moment, and any overload."""

import random
import threading
from contextlib import suppress
from itertools import count

import numpy as np

from benchmarks.stress.rig import PATIENCE, Check, Rig, kill, none_of, some_of
from harness.daemons import running_daemon, wait_for
from harness.synthetic import Camera
from streamda import Client

LABELLING_SECONDS = (0.0, 0.3)  # from the first acknowledgement to the kill


class Labeller:
    """Labels, corrects, withdraws and teaches, and remembers what was acknowledged."""

    def __init__(self, rig: Rig, cameras: list[Camera]) -> None:
        self._cameras, self._classes = cameras, rig.world.classes
        self._chance, self._batches = random.Random(rig.seed), count()
        # For each stream and ref, what it may be: one label, or two while a call is unanswered.
        self.allowed: dict[tuple[str, str], set[int | None]] = {}
        self.calls = 0

    def step(self, client: Client) -> None:
        camera, number = self._chance.choice(self._cameras), next(self._batches)
        name, rows = camera.name, camera.batch(number)
        refs = [f"{number}/{row}.jpg" for row in range(len(rows))]
        if number % 3 == 0:
            refs = refs[:2]
        else:
            client.predict(name, rows, refs=refs)
            held = [
                ref for (at, ref), may in self.allowed.items() if at == name and None not in may
            ]
            refs = [item.ref for item in client.review(name, 2)] + held[-1:]
        answers = {ref: self._chance.randrange(self._classes) for ref in refs}
        if number % 3 == 2 and held:
            answers[held[-1]] = None
        for ref, label in answers.items():
            self.allowed.setdefault((name, ref), {None}).add(label)
        if number % 3 == 0:
            result = client.teach(name, rows[:2], list(answers.values()), refs)
        else:
            result = client.label(name, answers)
        for ref in answers.keys() - result.unknown_refs:
            self.allowed[name, ref] = {answers[ref]}
        self.calls += 1

    def until_killed(self, client: Client, killed: threading.Event) -> None:
        while not killed.is_set():
            with suppress(TimeoutError):
                self.step(client)

    def lost(self, client: Client) -> int:
        held = {}
        for name in client.status()["streams"]:
            _, labels, refs = client.labelled(name)
            held |= {(name, ref): label for ref, label in zip(refs, labels, strict=True)}
        return sum(held.get(key) not in may for key, may in self.allowed.items())


def run_kills(rig: Rig, kills: int, streams: int) -> list[Check]:
    chance, labeller, lost = random.Random(rig.seed), Labeller(rig, rig.cameras(streams)), 0
    for cycle in range(kills + 1):
        with (
            running_daemon(rig.model_path, state=rig.folder / "state") as daemon,
            Client(daemon.endpoint, PATIENCE) as client,
            Client(daemon.endpoint, 1) as impatient,
        ):
            lost += labeller.lost(client)
            if cycle < kills:
                labeller.step(client)
                killed, family = threading.Event(), daemon.processes()
                thread = threading.Thread(target=labeller.until_killed, args=(impatient, killed))
                thread.start()
                killed.wait(chance.uniform(*LABELLING_SECONDS))
                kill(family, chance)
                killed.set()
                thread.join()
    return [
        some_of("kills", kills),
        some_of("acknowledged calls of `label` and `teach`", labeller.calls),
        none_of("labels, corrections and withdrawals lost", lost),
    ]


def run_overload(rig: Rig, calls: int, streams: int) -> list[Check]:
    """Other cameras send one labelled row with each batch, far faster than is learned."""
    everyone, done = rig.cameras(2 * streams), threading.Event()
    labeller, sent = Labeller(rig, everyone[:streams]), []

    def flood() -> None:
        rng = np.random.default_rng(rig.seed)
        with Client(daemon.endpoint, PATIENCE) as camera:
            rows, labels = rig.world.draw(1000, rng)
            while not done.is_set():
                for number, each in enumerate(everyone):
                    rows = rows + np.float32(1e-3)
                    told = [labels[0], *[None] * 999] if number >= streams else None
                    camera.predict(each.name, rows, told)
                    sent.append(told is not None)

    with (
        running_daemon(rig.model_path, "--queue-memory", 4) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        (thread := threading.Thread(target=flood)).start()
        try:
            wait_for(lambda: daemon.metric("streamda_rows_skipped_total"))
            for _ in range(calls):
                labeller.step(client)
        finally:
            done.set()
            thread.join()
        client.sync()
        records = client.status()["streams"]
        arrived = sum(records[each.name]["labelled_rows"] for each in everyone[streams:])
        return [
            some_of("rows skipped", sum(each["rows_skipped"] for each in records.values())),
            some_of("labels sent with rows", sum(sent)),
            none_of("of those, lost", sum(sent) - arrived),
            some_of("acknowledged calls of `label` and `teach`", labeller.calls),
            none_of("labels, corrections and withdrawals lost", labeller.lost(client)),
        ]
