"""`review --audit` against real daemons, from the file to the status and the metrics."""

import csv
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.daemons import running_daemon
from streamda import Client, SourceModel
from streamda.gain import in_points
from streamda.wire.routing import rank
from tests.adaptation.cameras import offset


def fill_in(path, label_of):
    rows = list(csv.DictReader(Path(path).read_text().splitlines()))
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": label_of(int(row["ref"]))} for row in rows)
    return rows


def gain_of(client, stream):
    record = client.status(stream)["streams"][stream]
    return in_points(record), record["audit_labels"], record["audit_loss"]


@pytest.fixture
def shifted(world, rng):
    """A camera on which adapting changes about a fifth of the answers."""
    rows, labels = world.draw(1000, rng)
    return SimpleNamespace(rows=rows + offset(world), labels=labels)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("STREAMDA_TIMEOUT", "60")


def test_an_audit_over_two_daemons_gives_the_fleets_gain_and_moves_with_its_cameras(
    streamda, model_path, shifted
):
    with running_daemon(model_path) as one, running_daemon(model_path) as two:
        endpoints = [one.endpoint, two.endpoint]
        to = "--to", ",".join(endpoints)
        names = list({rank(endpoints, f"cam-{n}")[0]: f"cam-{n}" for n in range(40)}.values())
        with Client(endpoints, 60) as client:
            assert "nothing to audit" in streamda("review", "--audit", "-o", "a.csv", *to).out
            for name in names:
                client.predict(name, shifted.rows[:600])
            client.sync()
            assert "review --audit" in streamda("status", names[0], *to).out
            for _ in range(2):
                outcome = streamda("review", "--audit", "-n", 80, "-o", "a.csv", *to)
                assert "80 rows of 2 stream" in outcome.out
            rows = fill_in("a.csv", shifted.labels.__getitem__)
            assert list(rows[0]) == ["stream", "ref", "either", "or", "label", "id"]
            assert "adapting gained +" in streamda("label", "a.csv", *to).out

            report = client.status()
            fleet, cameras = report["gain"], list(report["streams"].values())
            assert fleet["audit_labels"] == 80
            assert fleet["gain"] == pytest.approx(sum(each["gain"] for each in cameras) / 2)
            assert min(each["gain_low"] for each in cameras) < fleet["gain_low"] > 0
            assert in_points(fleet) in streamda("status", *to).out
            for daemon in one, two:
                (own,) = (x for x in names if rank(endpoints, x)[0] == daemon.endpoint)
                gain = pytest.approx(report["streams"][own]["gain"])
                assert daemon.metric("streamda_gain_ratio", stream=own) == gain
                assert daemon.metric("streamda_fleet_gain_ratio") == gain

            before = gain_of(client, names[0])
            client.rename(names[0], "renamed")
            assert streamda("rebalance", *to, "--leaving", one.endpoint).status == 0
        with Client(two.endpoint, 60) as client:
            assert gain_of(client, "renamed") == before
            assert client.status()["gain"]["gain"] == pytest.approx(fleet["gain"])
            client.predict("renamed", shifted.rows[600:])
            client.sync()
            for item in client.audit(n=1):
                client.label(item.stream, {item.id: item.choices[0]})
            assert client.status()["streams"]["renamed"]["audit"]["number"] == 1


def test_a_camera_that_went_back_stays_back_through_a_kill_and_a_rollout(
    streamda, model, model_path, shifted, world, rng, tmp_path
):
    source = model.predict(shifted.rows).tolist()
    SourceModel.fit(*world.draw(600, rng)).save("next.sda")
    state = tmp_path / "state"
    with running_daemon(model_path, state=state) as daemon, Client(daemon.endpoint, 60) as client:
        to = "--to", daemon.endpoint
        client.predict("gate", shifted.rows[:600])
        client.sync()
        streamda("review", "gate", "--audit", "-o", "a.csv", *to)
        fill_in("a.csv", source.__getitem__)
        assert "went back to the source model" in streamda("label", "a.csv", *to).out
        assert client.predict("gate", shifted.rows[600:]).labels == source[600:]
        assert "audit loss" in streamda("status", *to).out
        assert "fallback" in [each["kind"] for each in client.history("gate")["events"]]
        before = gain_of(client, "gate")
        daemon.process.kill()
    with running_daemon(model_path, state=state) as daemon, Client(daemon.endpoint, 60) as client:
        to = "--to", daemon.endpoint
        assert client.predict("gate", shifted.rows[600:]).labels == source[600:]
        assert streamda("rollout", "next.sda", "--force", *to).status == 0
        client.sync()
        assert gain_of(client, "gate") == before
        assert daemon.metric("streamda_audit_loss", stream="gate") == 1
        assert client.status("gate")["streams"]["gate"]["serving"] == "source"
        client.control("gate", "resume")
        assert client.status("gate")["streams"]["gate"]["serving"] == "aligned"
