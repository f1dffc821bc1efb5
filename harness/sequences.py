"""Random sequences of everything that can happen to a camera, checked against a plain dictionary.

Two daemons share two cameras. After each step, a camera that has a single copy must hold exactly
the labels and the freeze that the dictionary has, with each label on the row that was meant.
"""

import io
import random
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from harness.daemon_pairs import CLASSES, WIDTH, fleet_of_two
from harness.daemons import wait_for
from harness.synthetic import World
from streamda.client.transfers import move
from streamda.wire.messages import Refusal

STEPS = {
    "predict": 6,
    "label": 5,
    "label_by_number": 2,
    "label_by_name": 2,
    "correct": 2,
    "withdraw": 3,
    "teach": 2,
    "freeze": 1,
    "resume": 1,
    "reset": 1,
    "rollback": 2,
    "rollout": 2,
    "back": 2,
    "rename": 1,
    "merge_for_a_while": 2,
    "change_home": 1,
    "interrupted_rebalance": 2,
    "rebalance": 2,
    "kill": 1,
    "restart": 0.3,
}


@dataclass
class Given:
    label: int
    in_use: bool = True
    time: float | None = None


@dataclass
class Camera:
    """What should be true of a camera. Rows are known by their checksums."""

    name: str
    home: int = 0
    copies: set = field(default_factory=set)
    moved: bool = False  # it then says how many rows it has sent, as `Client` always does
    sent: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    frozen: bool = False
    served: bytes | None = None  # the model that it was frozen on, while that has to serve
    named: dict = field(default_factory=dict)  # for each ref, the newest row
    offered: set = field(default_factory=set)


def run(kind, folder, seeds, steps=30):
    """Returns how often each step was taken. Raises AssertionError with the failing sequence."""
    taken = Counter()
    with fleet_of_two(kind, folder) as (daemons, files):
        for seed in seeds:
            sequence = Sequence(daemons, files, seed)
            try:
                sequence.play(steps)
            except Exception as error:
                raise AssertionError(f"seed {seed} failed after {sequence.log}") from error
            taken.update(step for step, _ in sequence.log)
    return taken


class Sequence:
    def __init__(self, daemons, files, seed):
        self.daemons, self.files, self.log = daemons, files, []
        self.chance, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.world, self.rows = World(width=WIDTH, classes=CLASSES), {}
        self.classes = list(range(CLASSES))
        self.cameras = [Camera(f"{seed}-{name}", home) for home, name in enumerate("ab")]

    def play(self, steps):
        self._roll_out(payload=self.files[0])
        for camera in self.cameras:
            self.predict(camera)
        drawn = self.chance.choices(list(STEPS), list(STEPS.values()), k=steps)
        for step in drawn:
            self._take(step, self.chance.choice(self.cameras))
        for camera in self.cameras:
            self._take("rebalance", camera)
        for camera in self.cameras:
            self.ask(camera.home, "control", camera.name, action="forget")
        assert not any(self.ask(side, "status")[0]["streams"] for side in range(2))

    def _take(self, step, camera):
        self.log.append((step, camera.name))
        if step in ("resume", "reset", "rollback"):
            camera.served = None
        getattr(self, step)(camera)
        for each in self.cameras:
            if len(each.copies) == 1 and len(self.classes) == CLASSES:
                self._check(each, *each.copies)

    def ask(self, side, *request, **fields):
        return self.daemons[side].ask(*request, **fields)

    def _check(self, camera, side):
        status = self.ask(side, "status", camera.name)[0]["streams"][camera.name]
        assert (status["frozen"], status["error"]) == (camera.frozen, None), status
        assert camera.served in (None, self._served(camera, side))
        listed = self._listed(camera, side)
        found = {digest: (each["label"], each["in_use"]) for digest, each in listed.items()}
        suited = {digest: len(self.rows[digest]) == self.width for digest in camera.labels}
        assert found == {k: (x.label, x.in_use and suited[k]) for k, x in camera.labels.items()}
        for digest, each in listed.items():
            assert not each["ref"].isdecimal() or camera.sent[int(each["ref"])] == digest
        header, payload = self.ask(side, "labelled", camera.name)
        meant = np.array([self.rows[digest] for digest in listed if suited[digest]])
        np.testing.assert_allclose(np.frombuffer(payload, "<f4"), meant.ravel(), atol=0.01)
        assert len(set(header["refs"])) == len(meant)

    def _served(self, camera, side):
        arrays = np.load(io.BytesIO(self.ask(side, "export", camera.name, format="arrays")[1]))
        return arrays["weights"].tobytes() + arrays["bias"].tobytes()

    def _listed(self, camera, side):
        labels = self.ask(side, "labels", camera.name)[0]["labels"]
        listed = {int(each["id"][-8:], 16): each for each in labels}
        assert len(listed) == len(labels)
        return listed

    def _new_rows(self, count):
        rows = self.world.draw(count, self.rng)[0] + self.world.means[0] / 2
        rows = np.ascontiguousarray(rows[:, : self.width], np.float32)
        self.rows |= (new := {zlib.crc32(row): row for row in rows})
        return list(new), {"payload": rows.tobytes(), "shape": rows.shape, "dtype": "float32"}

    def _note(self, camera, side, answers):
        """Enter answers that a daemon has confirmed, by their rows' checksums."""
        listed = self._listed(camera, side)
        for digest, label in answers.items():
            camera.labels.pop(digest, None)
            if label is not None:
                camera.labels[digest] = Given(label, time=listed[digest]["time"])

    def _answer(self, camera, side, ids, label_of):
        answers = {id: label_of() for id in ids}
        result = self.ask(side, "label", camera.name, answers=answers)[0]
        assert not result["unknown_refs"]
        self._note(camera, side, {int(id[-8:], 16): label for id, label in answers.items()})

    def _class(self):
        return self.chance.choice(self.classes)

    def _holder(self, camera):
        """Either copy, as a client with the old endpoints and one with the new would reach."""
        return self.chance.choice(sorted(camera.copies))

    def predict(self, camera):
        digests, fields = self._new_rows(count := self.chance.choice([3, 20, 48]))
        labels = [self._class() if self.chance.random() < 0.03 else None for _ in digests]
        if count > 3 and self.chance.random() < 0.4:  # a camera that names its frames from 0 again
            fields["refs"] = [f"frame-{number}.jpg" for number in range(count)]
            camera.named |= dict(zip(fields["refs"], digests, strict=True))
        fields |= {"labels": labels, "first_row": len(camera.sent) if camera.moved else None}
        self.ask(camera.home, "predict", camera.name, **fields)
        self.ask(camera.home, "sync", camera.name)
        camera.sent += digests
        camera.copies.add(camera.home)
        told = {digest: x for digest, x in zip(digests, labels, strict=True) if x is not None}
        self._note(camera, camera.home, told)

    def label(self, camera):
        items = self.ask(side := self._holder(camera), "review", camera.name, n=5)[0]["items"]
        camera.offered |= {int(each["id"][-8:], 16) for each in items}
        self._answer(camera, side, [each["id"] for each in items[:3]], self._class)

    def label_by_name(self, camera):
        """A name that is taken means the newest row of that name, or one that a review offered."""
        if len(camera.copies) > 1 or not camera.named:
            return
        (side,), name, label = camera.copies, self.chance.choice(list(camera.named)), self._class()
        if self.ask(side, "label", camera.name, answers={name: label})[0]["accepted"]:
            *_, digest = self._listed(camera, side)
            assert digest in {camera.named[name], *camera.offered}
            self._note(camera, side, {digest: label})

    def label_by_number(self, camera):
        """A number may be refused. If it is taken, it means the camera's row of that number."""
        number, label = self.chance.randrange(len(camera.sent)), self._class()
        side = self._holder(camera)
        if self.ask(side, "label", camera.name, answers={str(number): label})[0]["accepted"]:
            self._note(camera, side, {camera.sent[number]: label})

    def correct(self, camera, label_of=None):
        listed = self._listed(camera, side := self._holder(camera))
        ids = [each["id"] for each in listed.values()]
        self._answer(
            camera, side, self.chance.sample(ids, min(len(ids), 2)), label_of or self._class
        )

    def withdraw(self, camera):
        self.correct(camera, lambda: None)

    def teach(self, camera):
        (digests, fields), side = self._new_rows(3), self._holder(camera)
        labels = [self._class() for _ in digests]
        self.ask(side, "teach", camera.name, labels=labels, **fields)
        self._note(camera, side, dict(zip(digests, labels, strict=True)))
        return digests

    def _control(self, camera, action):
        now = time.time()
        for side in camera.copies:
            self.ask(side, "control", camera.name, action=action, decided_at=now)

    def freeze(self, camera):
        if len(camera.copies) == 1:
            camera.served = self._served(camera, *camera.copies)
        self._control(camera, "freeze")
        camera.frozen = True

    def resume(self, camera):
        self._control(camera, "resume")
        camera.frozen = False

    def reset(self, camera):
        self._control(camera, "reset")
        camera.frozen = False
        for each in camera.labels.values():
            each.in_use = False

    def rollback(self, camera):
        """Which labels the last version had used is the daemon's to say. They then stay unused.

        But labels that have just made a new version are certainly among them.
        """
        taught = []
        if len(camera.copies) == 1 and not camera.frozen and self.chance.random() < 0.5:
            taught = self.teach(camera)
        for side in camera.copies:
            before = self._listed(camera, side)
            try:
                self.ask(side, "control", camera.name, action="rollback")
            except Refusal as refusal:
                assert "no earlier version" in str(refusal)
                continue
            camera.frozen = True
            for digest, each in self._listed(camera, side).items():
                given = camera.labels.get(digest)
                if given and given.time == each["time"] and before[digest]["in_use"]:
                    given.in_use &= each["in_use"]
        assert not any(camera.labels[digest].in_use for digest in taught)

    def _roll_out(self, **model):
        for camera in self.cameras:
            camera.served = None
        for side in range(2):
            self.ask(side, "rollout", **model)
        for side in range(2):
            wait_for(lambda side=side: not self._plan(side)["pending"])
        self.width = self._plan(0)["width"]

    def _plan(self, side):
        return self.ask(side, "status")[0]["daemon"]["sources"]["source"]

    def rollout(self, _):
        self._roll_out(payload=self.chance.choice(self.files))

    def back(self, _):
        if previous := self._plan(0)["previous"]:
            self._roll_out(fingerprint=previous)

    def rename(self, camera):
        old, camera.name, camera.moved = camera.name, f"{camera.name}+", True
        holders, camera.copies = camera.copies, {camera.home}
        if self.chance.random() < 0.5:  # the camera takes its new name first
            self.predict(camera)
        for side in holders:
            move(self.ask, old, side, camera.home, camera.name)

    def merge_for_a_while(self, camera):
        """Whatever happens while a class is merged, a split gives it all of its labels back."""
        self._change_classes("merge", self.classes.pop(), 0)
        for step in self.chance.sample(sorted(STEPS.keys() - {"merge_for_a_while"}), 4):
            self._take(step, camera)
        self.classes.append(CLASSES - 1)
        self._change_classes("split", CLASSES - 1)

    def _change_classes(self, action, *names):
        changes = self.ask(0, "classes", action=action, names=names)[0]["changes"]
        self.ask(1, "classes", changes=changes)

    def change_home(self, camera):
        camera.home, camera.moved = 1 - camera.home, True

    def interrupted_rebalance(self, camera):
        """The command dies before it deletes the old copy."""

        def ask(side, op, *request, **fields):
            return ({}, b"") if op == "control" else self.ask(side, op, *request, **fields)

        if camera.copies == {camera.home}:
            self.change_home(camera)
        move(ask, camera.name, 1 - camera.home, camera.home)
        camera.copies.add(camera.home)

    def rebalance(self, camera):
        if camera.copies != {camera.home}:
            move(self.ask, camera.name, 1 - camera.home, camera.home)
        camera.copies = {camera.home}

    def restart(self, camera, *, kill=False):
        """A frozen stream must also answer as it did."""
        side = self._holder(camera)
        frozen = self.ask(side, "status", camera.name)[0]["streams"][camera.name]["frozen"]
        served = self._served(camera, side)
        self.daemons[side].stop(kill=kill)
        self.daemons[side].start()
        assert not frozen or self._served(camera, side) == served
        # A crash takes a copy that was never saved or told anything. Any other loss shows later.
        for each in self.cameras if kill else ():
            if each.name not in self.ask(side, "status")[0]["streams"]:
                each.copies.discard(side)
            if not each.copies:
                self.predict(each)

    def kill(self, camera):
        self.restart(camera, kill=True)
