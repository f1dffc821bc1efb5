"""Labels, refs and decisions through crashes, restarts, rollouts and moves of real daemons."""

import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from harness.daemons import running_daemon, wait_for
from streamda import Client, SourceModel
from streamda.wire import keys
from streamda.wire.messages import Refusal
from streamda.wire.routing import rank
from tests.daemon.requests import exported, record


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("STREAMDA_TIMEOUT", "60")


@pytest.fixture
def serve(model_path, tmp_path):
    @contextmanager
    def serve(*flags, model=model_path, state="state", kill=False):
        with (
            running_daemon(model, *flags, state=tmp_path / state) as daemon,
            Client(daemon.endpoint, 60) as client,
        ):
            client.daemon, client.to = daemon, ("--to", daemon.endpoint)
            yield client
            for process in daemon.processes().values() if kill else ():
                process.kill()

    return serve


@pytest.fixture
def newer(world, tmp_path):
    model = SourceModel.fit(*world.draw(800, np.random.default_rng(5)))
    model.save(tmp_path / "newer.sda")
    return model


def roll_out(client, **model):
    client.ask(client.endpoints[0], "rollout", **model)
    wait_for(lambda: not any(x["pending"] for x in client.status()["daemon"]["sources"].values()))


def feed(client, stream, rows):
    client.predict(stream, rows)
    client.sync(stream)


def label_offers(client, shifted):
    """Answers a review, and returns each labelled row's ref and its true place in the recording."""
    client.label("gate", {item.ref: 0 for item in client.review("gate", 20)})
    held = client.labelled("gate")
    nearest = (int(np.abs(shifted.rows - row).sum(1).argmin()) for row in held.rows)
    return dict(zip(held.refs, nearest, strict=True))


def assert_plain_refs_are_true(places):
    assert all(int(ref) == place for ref, place in places.items() if ref.isdecimal())


def accuracy(client, stream, shifted):
    return np.mean(exported(client, stream, shifted.rows).argmax(1) == shifted.labels)


def test_refs_stay_plain_over_a_clean_restart_and_are_no_numbers_after_a_crash(serve, shifted):
    with serve() as client:
        feed(client, "gate", shifted.rows[:200])
    with serve(kill=True) as client:
        feed(client, "gate", shifted.rows[200:500])
        assert client.refs("gate")[-1] == "499"
    with serve() as client:
        feed(client, "gate", shifted.rows[500:800])
        places = label_offers(client, shifted)
        assert_plain_refs_are_true(places)
        assert min(places.values()) < 200 < 500 <= max(places.values())
        assert client.label("gate", {"300": 1}).unknown_refs == ["300"]


def test_a_crash_before_the_first_checkpoint_loses_no_label_and_repeats_no_ref(serve, shifted):
    with serve(kill=True) as client:
        feed(client, "gate", shifted.rows[:100])
        client.send("lobby", shifted.rows[:100], shifted.labels[:100])
        client.sync()
    with serve() as client:
        assert client.labelled("lobby").labels == shifted.labels[:100].tolist()
        feed(client, "gate", shifted.rows[100:300])
        assert_plain_refs_are_true(label_offers(client, shifted))


def test_a_restored_copy_of_a_stopped_daemon_does_not_count_on(serve, shifted, tmp_path):
    with serve() as client:
        feed(client, "gate", shifted.rows[:100])
    shutil.copytree(tmp_path / "state", tmp_path / "copy")
    with serve(state="copy") as client:
        feed(client, "gate", shifted.rows[400:600])
        assert_plain_refs_are_true(label_offers(client, shifted))


def test_two_copies_that_both_counted_from_0_keep_their_rows_apart(streamda, serve, shifted):
    with serve(state="old") as old, serve(state="new") as new:
        feed(old, "gate", shifted.rows[:400])
        old.teach("gate", shifted.rows[:100], (shifted.labels[:100] + 1) % 5, refs=range(100))
        feed(new, "gate", shifted.rows[400:1000])
        offered = new.review("gate", 1)[0]
        both = f"{old.endpoints[0]},{new.endpoints[0]}"
        assert streamda("rebalance", "--to", both, "--leaving", old.endpoints[0]).status == 0
        assert accuracy(new, "gate", shifted) < 0.5  # the merged labels are in use at once
        assert new.label("gate", {offered.ref: 0}).unknown_refs == [offered.ref]
        assert_plain_refs_are_true(label_offers(new, shifted))


def test_an_interrupted_move_that_is_repeated_revives_no_label(streamda, serve, shifted):
    with serve(state="old") as old, serve(state="new") as new:
        feed(old, "gate", shifted.rows[:200])
        old.teach("gate", shifted.rows[-1], [1], ["slip.jpg"])
        copy, file = old.ask(old.endpoints[0], "checkpoint", "gate")
        new.ask(new.endpoints[0], "adopt", "gate", file, fingerprint=copy["fingerprint"])
        new.label("gate", {"slip.jpg": None})
        old.teach("gate", shifted.rows[-2], [2], ["good.jpg"])
        both = f"{old.endpoints[0]},{new.endpoints[0]}"
        assert streamda("rebalance", "--to", both, "--leaving", old.endpoints[0]).status == 0
        assert new.labelled("gate").refs == ["good.jpg"]


def test_going_back_changes_the_source_model_and_nothing_else(serve, model, newer, shifted):
    rows, wrong = shifted.rows[400:500], (shifted.labels[400:500] + 1) % 5
    names = "frozen", "resumed", "reset", "corrected", "taught"
    with serve() as client:
        for name in names:
            feed(client, name, shifted.rows[:500])
        client.control("resumed", "freeze")
        for name in "reset", "corrected":
            client.teach(name, rows, wrong)
        roll_out(client, payload=newer.to_bytes())
        for name, action in ("frozen", "freeze"), ("resumed", "resume"), ("reset", "reset"):
            client.control(name, action)
        client.teach("corrected", rows, shifted.labels[400:500])
        client.teach("taught", rows, wrong)
        feed(client, "resumed", shifted.rows[500:600])
        roll_out(client, fingerprint=model.fingerprint)

        assert [name for name in names if record(client, name)["frozen"]] == ["frozen"]
        assert record(client, "reset")["serving"] == "source"
        assert accuracy(client, "corrected", shifted) > 0.85
        assert accuracy(client, "taught", shifted) < 0.5
        assert "550" in client.refs("resumed")


def test_a_restart_does_not_bring_back_a_model_that_was_undone(serve, model, newer, tmp_path):
    model.save(served := tmp_path / "served.sda")
    with serve(model=served) as client:
        newer.save(served)
        roll_out(client, payload=newer.to_bytes())
        roll_out(client, fingerprint=model.fingerprint)
    with serve(model=served) as client:
        assert client.status()["daemon"]["fingerprint"] == model.fingerprint


def test_starts_with_wrong_models_are_undone_whole(serve, model, newer, shifted, rng, tmp_path):
    SourceModel.fit(rng.normal(size=(60, 48)), ["cat", "dog"] * 30).save(tmp_path / "pets.sda")
    with serve() as client:
        feed(client, "gate", shifted.rows[:500])
        client.teach("gate", shifted.rows[:20], shifted.labels[:20])
        roll_out(client, payload=newer.to_bytes())
        before = client.export("gate", "arrays")
    with serve(model=tmp_path / "pets.sda") as client:
        feed(client, "gate", shifted.rows[500:800])
    SourceModel.fit(rng.normal(size=(60, 5)), ["on", "off"] * 30).save(tmp_path / "narrow.sda")
    with serve(model=tmp_path / "narrow.sda"):
        pass
    with serve() as client:
        assert record(client, "gate")["fingerprint"] == newer.fingerprint
        assert client.export("gate", "arrays") == before
        assert [x["previous"] for x in client.status()["daemon"]["sources"].values()] == [
            model.fingerprint
        ]


def test_large_sends_from_several_clients_at_once_lose_no_row_and_no_label(serve, rng):
    rows = rng.normal(size=(16_000, 48))  # 6 MB, and a client holds ten of those

    def send(number):
        with Client(client.endpoints, 120) as camera:
            for batch in range(10):
                rows_now = np.vstack([np.full(48, batch), rows])
                camera.send(str(number), rows_now, [0] + [None] * len(rows))
            camera.sync(str(number))
            return camera.dropped, record(camera, str(number))["labels"]

    with serve("--queue-memory", 4) as client, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(send, range(4))) == [(0, 10)] * 4


def test_a_teach_of_many_messages_is_taken_whole_or_not_at_all(serve, world, rng):
    rows, labels = world.draw(5000, rng)
    refs = [f"{number:0200}" for number in range(5000)]
    with serve() as client:
        client.teach("gate", rows[:1], labels[:1], refs[:1])
        client.control("gate", "freeze")
        with pytest.raises(Refusal, match="at most 4,096"):
            client.teach("gate", rows, labels, refs)
        assert record(client, "gate")["labels"] == 1
        assert client.teach("gate", rows[:4000], labels[:4000], refs[:4000]).accepted == 4000
        assert client.labelled("gate").refs == refs[:4000]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process limits")
def test_on_a_full_disk_no_review_or_sync_claims_success(serve, shifted):
    with serve(kill=True) as client:
        feed(client, "gate", shifted.rows[:200])
        learner = client.daemon.processes()["learner"]
        usual = learner.rlimit(psutil.RLIMIT_FSIZE)
        learner.rlimit(psutil.RLIMIT_FSIZE, (10, usual[1]))
        client.send("gate", shifted.rows[200:203], [0, 1, 2])
        for call in client.review, client.review, client.sync:
            with pytest.raises(Refusal, match="a restart would undo that"):
                call("gate")
        learner.rlimit(psutil.RLIMIT_FSIZE, usual)
        offers = client.review("gate")
    with serve() as client:
        assert [each.ref for each in client.review("gate")] == [each.ref for each in offers]
        assert client.labelled("gate").labels == [0, 1, 2]


def test_a_renamed_stream_keeps_everything_also_on_another_daemon(serve, newer, shifted, tmp_path):
    with (
        serve(state="one") as one,
        serve(state="other") as other,
        Client([*one.endpoints, *other.endpoints], 60) as client,
    ):
        homes = {rank(client.endpoints, f"bay-{n}")[0]: f"bay-{n}" for n in range(10, 50)}
        old, new = homes.values()
        feed(client, old, shifted.rows[:300])
        client.label(old, {item.ref: item.label for item in client.review(old, 10)[:6]})
        for each in one, other:
            roll_out(each, payload=newer.to_bytes(), streams=[old])
        client.control(old, "freeze")
        before = record(client, old), client.export(old, "arrays"), client.labelled(old)[1:]
        hours = client.history(old)["hours"]

        client.rename(old, new)
        assert list(client.status()["streams"]) == [new]
        for field in "frozen", "labels", "to_review", "rows_answered", "fingerprint":
            assert record(client, new)[field] == before[0][field]
        assert (client.export(new, "arrays"), client.labelled(new)[1:]) == before[1:]
        assert client.history(new)["hours"] == hours
        assert old in client.history(new)["events"][-1]["reason"]
        assert not list(tmp_path.glob(f"*/*/{old}-*"))


def test_a_stand_in_says_so_and_gives_no_plain_refs_to_a_camera_midway(streamda, serve, shifted):
    with serve(state="home") as home, serve() as other:
        endpoints = [*home.endpoints, *other.endpoints]
        name = next(x for x in map("bay-{}".format, range(99)) if rank(endpoints, x) == endpoints)
        with Client(endpoints, 4) as camera:
            camera.predict(name, shifted.rows[:100])
            home.control(name, "freeze")
            assert "stand-in" not in streamda("status", "--to", ",".join(endpoints)).out
            home.daemon.stop()
            camera.predict(name, shifted.rows[100:200])
        other.sync()
        assert "1 stand-in" in streamda("status", *other.to).out
        assert other.daemon.metric("streamda_stand_in", stream=name) == 1
        assert not any(map(str.isdecimal, other.refs(name)))


def test_a_label_keeps_its_time_its_key_and_how_its_row_was_picked(
    streamda, model_path, shifted, tmp_path
):
    for name, role in ("daemon", "daemon"), ("porter", "labeller"), ("pole", "camera"):
        keys.create(tmp_path, name, role, ["gate"] * (role == "camera"))
    server_key = tmp_path / "daemon.key"
    with running_daemon(model_path, "--keys", tmp_path) as daemon:
        to = "--to", daemon.endpoint, "--key", "porter.key_secret", "--server-key", server_key
        pole, porter = (
            Client(daemon.endpoint, 60, key=f"{name}.key_secret", server_key=server_key)
            for name in ("pole", "porter")
        )
        with pole, porter:
            began = time.time()
            pole.predict("gate", shifted.rows[:200], [3] + [None] * 199)
            porter.label("gate", {item.id: 1 for item in porter.review("gate", 5)})
            given = porter.labels("gate")
            assert [(x.key, x.origin) for x in given] == [
                ("pole", "sent"),
                *[("porter", "chosen")] * 4,
                ("porter", "drawn"),
            ]
            assert all(began <= each.time <= time.time() for each in given)
            assert "porter drawn yes" in " ".join(streamda("labelled", *to).out.split())

            assert streamda("labelled", "-o", "all.csv", *to).status == 0
            sheet = Path("all.csv").read_text().replace(',3,""', ',3,"-"')
            Path("all.csv").write_text(sheet.replace(',1,""', ',1,"2"', 1))
            assert "unsent labels" in streamda("labelled", "-o", "all.csv", *to).err
            assert streamda("label", "all.csv", *to).status == 0
            assert [each.label for each in porter.labels("gate")] == [1, 1, 1, 1, 2]


def test_the_documented_backup_restores_every_label_from_before_it(
    serve, shifted, tmp_path, pytestconfig
):
    page = (pytestconfig.rootpath / "docs" / "recipes.md").read_text()
    backup, restore = re.findall(r"```sh\n(state=.*?)```", page, re.DOTALL)

    def follow(steps):
        steps = re.sub(r"state=\S+", "state=state", steps)
        subprocess.run(["sh", "-ec", steps], cwd=tmp_path, check=True, timeout=120)

    with serve(kill=True) as client:
        feed(client, "gate", shifted.rows[:300])
        feed(client, "lobby", shifted.rows[:300])
        client.control("lobby", "freeze")
        served, confirmed, done = client.export("lobby", "arrays"), [], threading.Event()

        def label():
            for number in range(300, len(shifted.rows)):
                if not done.is_set():
                    client.teach("gate", shifted.rows[number], [number % 5], [number])
                    confirmed.append(str(number))

        (labeller := threading.Thread(target=label)).start()
        before = wait_for(lambda: len(confirmed) > 10 and list(confirmed))
        follow(backup)
        assert labeller.is_alive()
        done.set()
        labeller.join()
        client.control("lobby", "forget")
    follow(restore)
    with serve() as client:
        _, labels, refs = client.labelled("gate")
        assert (refs[: len(before)], labels) == (before, [int(ref) % 5 for ref in refs])
        assert record(client, "lobby")["frozen"]
        assert client.export("lobby", "arrays") == served
