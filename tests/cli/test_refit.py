"""`refit`, against real daemons."""

from pathlib import Path

import numpy as np

from harness.daemons import running_daemon
from streamda import Adapter, Client, SourceModel, refit


def test_two_daemons_cameras_teach_a_model_that_rolls_out(streamda, model, model_path, shifted):
    with running_daemon(model_path) as one, running_daemon(model_path) as other:
        endpoints, twins = [one.endpoint, other.endpoint], []
        to = "--to", ",".join(endpoints), "--timeout", 60
        assert "no camera to learn from" in streamda("refit", "-o", "new.sda", *to).err
        assert "--seed has no effect" in streamda("refit", "-o", "new.sda", "--seed", 1, *to).err
        assert "--source: source" in streamda("refit", "-o", "new.sda", "--source", "x", *to).err
        for number in range(4):
            rows, labels = (each[200 * number :][:200] for each in shifted)
            twins.append(Adapter(model).partial_fit(rows))
            twins[-1].teach(rows[:50], labels[:50])
            with Client(endpoints[number // 2], 60) as client:
                client.predict(f"gate-{number}", rows)
                client.sync()
                client.teach(f"gate-{number}", rows[:50], labels[:50])

        with Client(endpoints, 60) as client:
            client.predict("frozen-picture", np.tile(shifted.rows[0], (400, 1)))
            said = streamda("refit", "-o", "new.sda", *to).out
            assert "4 camera(s) and 200 of their labels" in said
            assert "frozen-picture" in said
            assert "The new model is better" in said
            assert Path("new.sda").stat().st_mode & 0o777 == 0o600
            new, unseen = SourceModel.load("new.sda"), shifted.rows[800:]
            assert new.predict(unseen).tolist() == refit(model, twins).predict(unseen).tolist()
            assert client.status()["daemon"]["fingerprint"] == model.fingerprint

            client.ask(one.endpoint, "rollout", payload=Path("new.sda").read_bytes())
            assert "finish the rollout" in streamda("refit", "-o", "next.sda", *to).err
            assert streamda("rollout", "new.sda", *to).status == 0
            assert client.predict("new", unseen).labels == new.predict(unseen).tolist()
            assert streamda("refit", "-o", "next.sda", *to).status == 0
