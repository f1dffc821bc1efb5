"""`rollout` and `rebalance`, against real daemons."""

import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import Adapter, Client, SourceModel, refit
from streamda.wire.messages import MAX_MODEL_BYTES, Refusal
from streamda.wire.routing import rank
from tests.daemon.requests import record


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("STREAMDA_TIMEOUT", "60")


@pytest.fixture(scope="module")
def new(world):
    """Class 4 is called 7."""
    rows, labels = world.draw(600, np.random.default_rng(5))
    return SourceModel.fit(rows, np.where(labels == 4, 7, labels))


@pytest.fixture(scope="module")
def daemons(model_path):
    with running_daemon(model_path) as one, running_daemon(model_path) as other:
        yield one, other


def warm_up(client, name, shifted):
    client.predict(name, shifted.rows[:500])
    client.sync()
    client.teach(name, shifted.rows[500:520], shifted.labels[500:520])


def models(client):
    return {name: each["fingerprint"] for name, each in client.status()["streams"].items()}


def test_a_rollout_goes_to_one_then_all_outlasts_a_kill_and_is_undone(
    streamda, model, model_path, new, shifted, tmp_path
):
    new.save("new.sda")
    twin = Adapter(model).partial_fit(shifted.rows[:500])
    twin.teach(shifted.rows[500:520], shifted.labels[500:520])
    with (
        running_daemon(model_path, state=tmp_path / "state") as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        for name in "gate", "lobby":
            warm_up(client, name, shifted)
        client.control("lobby", "freeze")
        before, to = client.export("lobby", "arrays"), ("--to", daemon.endpoint)
        shown = streamda("rollout", "new.sda", "--dry-run", *to).out
        shared = shifted.labels[500:520] != 4
        right = np.mean((new.predict(shifted.rows[500:520]) == shifted.labels[500:520])[shared])
        assert f"new {right:4.0%}  {2 * shared.sum():6} labels  in all" in shown
        assert "Classes added: 7.\nClasses removed: 4." in shown
        assert set(models(client).values()) == {model.fingerprint}

        assert streamda("rollout", "new.sda", "--stream", "gate", *to).status == 0
        assert models(client) == {"gate": new.fingerprint, "lobby": model.fingerprint}
        assert new.fingerprint[:6] in streamda("status", *to).out
        expected = twin.carried_to(new).predict(shifted.rows[600:]).tolist()
        assert client.predict("gate", shifted.rows[600:]).labels == expected
        assert "--back` undoes it" in streamda("rollout", "new.sda", *to).out
        again = streamda("rollout", "new.sda", *to).out
        assert "Nothing has changed" in again and "--back" not in again
        # After either of these, `--back` would take the whole fleet to the first model.
        for file in model_path, "new.sda":
            said = streamda("rollout", file, "--stream", "gate", "--force", *to).out
            assert said.endswith("Rolled out.\n")
        for process in daemon.processes().values():
            process.kill()

    with (
        running_daemon(model_path, state=tmp_path / "state") as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        client.teach("lobby", shifted.rows[-1], [7])
        client.predict("young", shifted.rows[:1])
        assert set(models(client).values()) == {new.fingerprint}
        lobby = record(client, "lobby")
        assert (lobby["frozen"], lobby["rows_answered"], lobby["labels"]) == (True, 500, 21)
        assert streamda("rollout", "--back", "--to", daemon.endpoint).status == 0
        assert set(models(client).values()) == {model.fingerprint}
        assert client.export("lobby", "arrays") == before
        assert client.labelled("lobby").labels == [*shifted.labels[500:520], 7]
        assert "no rollout to undo" in streamda("rollout", "--back", "--to", daemon.endpoint).err


def test_another_width_takes_no_rows_and_old_models_make_room_but_not_at_the_cost_of_labels(
    streamda, new, model_path, world, shifted, tmp_path
):
    for seed in range(4):
        rows, labels = world.draw(100, np.random.default_rng(seed))
        SourceModel.fit(rows[:, :24], labels).save(f"{seed}.sda")
    with (
        running_daemon(model_path, state=tmp_path / "state") as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        warm_up(client, "gate", shifted)
        client.send("gate", np.tile(shifted.rows, (8, 1)))  # still queued as the width changes
        client.ask(daemon.endpoint, "rollout", payload=Path("0.sda").read_bytes())
        assert streamda("rollout", "0.sda", "--to", daemon.endpoint).status == 0
        client.predict("gate", shifted.rows[:10, :24])
        assert [record(client, "gate")[key] for key in ("labels", "error")] == [0, None]
        for seed in 1, 2, 3:
            assert (
                streamda("rollout", f"{seed}.sda", "--force", "--to", daemon.endpoint).status == 0
            )
        assert "takes over no rows" in streamda("rollout", model_path, "--to", daemon.endpoint).err
        assert streamda("rollout", model_path, "--force", "--to", daemon.endpoint).status == 0
        assert record(client, "gate")["labels"] == 20

        new.save("new.sda")  # the first model's width again, but by way of another
        for path in "3.sda", "new.sda":
            assert streamda("rollout", path, "--force", "--to", daemon.endpoint).status == 0
        client.teach("gate", shifted.rows[-1], [0])
        assert streamda("rollout", model_path, "--force", "--to", daemon.endpoint).status == 0
        assert client.labelled("gate").labels == [*shifted.labels[500:520], 0]
    assert len(list(tmp_path.glob("state/model-*"))) == 3


@pytest.fixture(scope="module")
def refits(model, shifted):
    """Refits of the model, by their verdict."""

    def refitted(old, labels):
        cameras = [Adapter(old).partial_fit(rows) for rows in np.split(shifted.rows[:800], 4)]
        for first, camera in zip(range(0, 800, 200), cameras, strict=True):
            camera.teach(*(each[first:][:labels] for each in shifted))
        return refit(old, cameras)

    with pytest.warns(UserWarning, match="unproven"):
        unproven = refitted(model, labels=0)
    return {"unproven": unproven, "better": refitted(model, labels=50)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model, refits: refits["unproven"], "unproven: it may have learned wrong answers"),
        (lambda model, refits: replace(refits["better"], refit_verdict=None), "saved no verdict"),
        (lambda model, refits: replace(model, weights=-model.weights), "scores worse"),
        (lambda model, refits: replace(model, classes=model.classes.astype(str)), "their type"),
    ],
)
def test_a_doubtful_model_is_rolled_out_only_by_force(
    streamda, daemons, model, refits, shifted, change, cause
):
    (doubtful := change(model, refits)).save("next.sda")
    to = "--to", daemons[0].endpoint
    with Client(daemons[0].endpoint, 60) as client:
        client.teach("gate", shifted.rows[800:840], shifted.labels[800:840])
        try:
            refused = streamda("rollout", "next.sda", *to)
            assert models(client) == {"gate": model.fingerprint}
            assert refused.status == 1 and cause in refused.err and "--force" in refused.err
            assert streamda("rollout", "next.sda", "--force", *to).status == 0
            assert models(client) == {"gate": doubtful.fingerprint}
        finally:
            streamda("rollout", "--back", *to)
            client.control("gate", "forget")


def test_a_verdict_holds_only_against_the_model_that_was_refitted_and_a_terminal_asks(
    streamda, daemons, new, refits, monkeypatch
):
    to = "--to", daemons[0].endpoint
    refits["better"].save("better.sda")
    new.save("other.sda")
    assert streamda("rollout", "other.sda", *to).status == 0
    assert "a model that is not being served" in streamda("rollout", "better.sda", *to).err
    assert streamda("rollout", "--back", *to).status == 0

    refits["unproven"].save("unproven.sda")
    monkeypatch.setattr(sys, "stdin", keys := io.StringIO("n\ny\n"))
    keys.isatty = lambda: True
    assert [streamda("rollout", "unproven.sda", *to).status for _ in "ny"] == [1, 0]
    assert streamda("rollout", "--back", *to).status == 0


def test_a_damaged_or_oversized_model_changes_nothing(streamda, daemons, new):
    replace(new, weights=new.weights[:5]).save("askew.sda")
    replace(new, bias=new.bias * np.nan).save("nan.sda")
    new.save("new.sda")
    Path("cut.sda").write_bytes(Path("new.sda").read_bytes()[:-9])
    with Path("huge.sda").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with Client(endpoint := daemons[0].endpoint, 60) as client:
        before = client.status()["daemon"]
        causes = {"askew": "not taken", "nan": "not finite", "cut": "damaged", "huge": "60 MiB"}
        for name, cause in causes.items():
            assert cause in streamda("rollout", f"{name}.sda", "--to", endpoint).err
            with pytest.raises(Refusal, match=cause):
                client.ask(endpoint, "rollout", payload=Path(f"{name}.sda").read_bytes())
        assert client.status()["daemon"] == before


def test_streams_move_home_with_the_labels_of_both_copies_and_back_from_a_leaving_daemon(
    streamda, daemons, shifted
):
    old, added = endpoints = [daemon.endpoint for daemon in daemons]
    to = "--to", ",".join(endpoints)
    quiet, busy, *_ = (name for name in map(str, range(99)) if rank(endpoints, name)[0] == added)
    with Client(old, 60) as before, Client(endpoints, 60) as after:
        for name in quiet, busy:
            warm_up(before, name, shifted)
        served = before.export(quiet, "arrays")
        seen = daemons[0].metric("streamda_last_seen_timestamp_seconds", stream=quiet)
        after.predict(busy, shifted.rows[600:700])
        after.teach(busy, shifted.rows[519:521], [0, 1])

        assert "2 stream(s) moved" in streamda("rebalance", *to).out
        assert not before.status()["streams"]
        assert after.export(quiet, "arrays") == served
        assert daemons[1].metric("streamda_last_seen_timestamp_seconds", stream=quiet) == seen
        assert after.labelled(busy).labels == [*shifted.labels[500:519], 0, 1]
        assert record(after, busy)["rows"] == 500
        assert "0 stream(s) moved" in streamda("rebalance", *to).out

        assert streamda("rebalance", *to, "--leaving", added).status == 0
        assert before.export(quiet, "arrays") == served

        alias = old.replace("127.0.0.1", "localhost")
        outcome = streamda("rebalance", "--to", f"{old},{alias}", "--leaving", old)
        assert (outcome.status, "the same daemon" in outcome.err) == (1, True)

        copy, file = after.ask(old, "checkpoint", quiet)
        with pytest.raises(Refusal, match="not taken"):
            after.ask(added, "adopt", quiet, file[:-1], fingerprint=copy["fingerprint"])
        before.teach(quiet, shifted.rows[-1], [0])
        with pytest.raises(Refusal, match="got a label or a command during its move"):
            after.ask(old, "control", quiet, action="forget", have=copy["have"])
        assert {each["endpoint"] for each in after.status()["streams"].values()} == {old}
        assert not after.ask(added, "status")[0]["streams"]


def test_labels_for_an_earlier_extractor_move_to_a_home_that_never_had_its_model(
    streamda, model_path, world, shifted, rng
):
    rows, labels = world.draw(100, rng)
    SourceModel.fit(rows[:, :24], labels).save("narrow.sda")
    with running_daemon(model_path) as old, running_daemon("narrow.sda") as added:
        move = "rebalance", "--to", f"{old.endpoint},{added.endpoint}", "--leaving", old.endpoint
        with Client(old.endpoint, 60) as client:
            warm_up(client, "gate", shifted)
        streamda("rollout", "narrow.sda", "--force", "--to", old.endpoint)
        assert "1 stream(s) moved" in streamda(*move).out
        assert streamda("rollout", model_path, "--force", "--to", added.endpoint).status == 0
        with Client(added.endpoint, 60) as client:
            assert client.labelled("gate").labels == shifted.labels[500:520].tolist()
