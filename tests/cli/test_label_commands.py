import csv
from pathlib import Path

import numpy as np
from flask import Flask

from harness.daemons import running_daemon
from streamda import Client, SourceModel
from streamda.web.fleet import Fleet


def test_a_review_goes_out_as_csv_comes_back_as_labels_and_can_be_fitted_on(
    streamda, model_path, shifted, monkeypatch
):
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, 60) as client:
        monkeypatch.setenv("STREAMDA_TO", daemon.endpoint)
        monkeypatch.setenv("STREAMDA_TIMEOUT", "60")
        for name in "=gate", "007":
            client.predict(name, shifted.rows[:400])
        client.sync()
        assert "40 rows of 2 stream" in streamda("review", "-n", 40, "-o", "review.csv").out
        assert "holds no labels" in streamda("label", "review.csv").err

        header, *rows = csv.reader(Path("review.csv").read_text().splitlines())
        rows = [[*row[:4], shifted.labels[int(row[1])]] for row in rows]
        slips = [[*rows[0][:4], "lorry"], [rows[1][0], "gone", "", "", 1], ["nobody", 1, "", "", 1]]
        with Path("review.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([header, *slips, *rows[1:]])
        outcome = streamda("label", "review.csv")
        assert outcome.status == 1
        for problem in "row 2: 'lorry' is not", "no row with the ref 'gone'", "called 'nobody'":
            assert problem in outcome.err
        assert sum(each["labels"] for each in client.status()["streams"].values()) == 39
        assert "held" in streamda("status", "007").out

        before = Path("review.csv").read_bytes()
        assert streamda("review", "-o", "review.csv").status == 1
        assert Path("review.csv").read_bytes() == before

        for _ in range(2):
            assert "39 labelled rows" in streamda("labelled", "-o", "labels.npz").out
            assert Path("labels.npz").stat().st_mode & 0o777 == 0o600
    saved = np.load("labels.npz")
    assert (saved["labels"] == shifted.labels[saved["ref"].astype(int)]).all()
    assert streamda("fit", "labels.npz", "--groups", "stream", "-o", "new.sda").status == 0
    assert (SourceModel.load("new.sda").rows, SourceModel.load("new.sda").width) == (39, 48)


def test_an_open_frozen_stream_takes_unknown_and_no_unsent_correction_is_overwritten(
    streamda, world, rng, shifted, monkeypatch
):
    SourceModel.fit(*world.draw(300, rng), extractor="tiny").save("model.sda")
    with (
        running_daemon("model.sda", "--setting", "open") as daemon,
        Client(daemon.endpoint, 60) as client,
    ):
        monkeypatch.setenv("STREAMDA_TO", daemon.endpoint)
        monkeypatch.setenv("STREAMDA_TIMEOUT", "60")
        client.predict("gate", shifted.rows[:40])
        client.sync()
        client.control("gate", "freeze")
        page = Flask(__name__)
        page.register_blueprint(Fleet(client, None).routes())
        assert page.test_client().get("/camera?stream=gate").json["classes"][-2:] == [
            "4",
            '"unknown"',
        ]

        header = "stream,ref,predicted,confidence,label"
        for text, held in ("2", [1, 2]), ("-", [1]), ("Unknown", [1, "unknown"]):
            Path("review.csv").write_text(f"{header}\ngate,6,,,1\ngate,7,,,{text}\n")
            assert "lacks row" in streamda("review", "-o", "review.csv").err
            assert "once it is resumed" in streamda("label", "review.csv").out
            assert client.labelled("gate").labels == held
        assert streamda("review", "-o", "review.csv").status == 0
        streamda("labelled", "-o", "labels.npz")
    assert np.load("labels.npz")["extractor"] == "tiny"
