"""`streamda replay`: its table, JSON, predictions and report."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score

from streamda import Adapter, SourceModel, refit
from streamda.extras import torch_installed
from streamda.replay.playback import play
from streamda.replay.report import Plot, rolling_mean


@pytest.fixture
def replay(streamda, model_path, shifted):
    np.savez("gate.npz", features=shifted.rows, labels=shifted.labels)
    np.savez("short.npz", features=shifted.rows[:40], labels=shifted.labels[:40])
    np.save("bare.npy", shifted.rows)
    return lambda *arguments: streamda("replay", model_path, *arguments)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_table_json_and_predictions_tell_the_same_story(replay, model, shifted):
    summary = json.loads(replay("gate.npz", "short.npz", "--json", "--predictions", "p.csv").out)
    gate, short = summary["streams"]
    answers = pd.read_csv("p.csv").query("stream == 'gate'")
    frozen = np.mean(model.predict(shifted.rows) == shifted.labels)
    adapted = np.mean(answers.adapted == shifted.labels)

    assert answers.row.tolist() == list(range(1, len(shifted.rows) + 1))
    assert answers.label.tolist() == shifted.labels.tolist()
    assert (gate["frozen_accuracy"], gate["adapted_accuracy"]) == (frozen, adapted)
    assert adapted > frozen + 0.02
    assert gate["agreement"] == np.mean(answers.adapted == answers.frozen)
    balanced = balanced_accuracy_score(shifted.labels, answers.adapted)
    assert gate["adapted_balanced_accuracy"] == pytest.approx(balanced)
    assert summary["gain"] == pytest.approx((gate["gain"] + short["gain"]) / 2)

    line = next(line for line in replay("gate.npz").out.splitlines() if line.startswith("gate"))
    gain = 100 * (adapted - frozen)
    assert line.split()[1:5] == ["1,192", f"{frozen:.1%}", f"{adapted:.1%}", f"{gain:+.1f}"]


def test_recall_by_class_and_the_least_accurate_stream_are_shown(replay, shifted):
    np.savez("wrong.npz", features=shifted.rows[:40], labels=shifted.labels[40:80])
    command = "short.npz", "wrong.npz"
    summary = json.loads(replay(*command, "--json", "--predictions", "p.csv").out)
    answers = pd.read_csv("p.csv")
    names = [int(each["name"]) for each in summary["classes"]]
    for model in ("frozen", "adapted"):
        recalls = recall_score(answers.label, answers[model], labels=names, average=None).tolist()
        assert [each[f"{model}_recall"] for each in summary["classes"]] == recalls
    assert recalls == sorted(recalls)
    shares = answers.adapted.value_counts(normalize=True)[names].tolist()
    assert [each["share"] for each in summary["classes"]] == shares

    out = replay(*command, "--report", "r.html").out
    lowest = f"{recalls[0]:.1%}"
    assert f"Least accurate: wrong, at {summary['streams'][1]['adapted_accuracy']:.1%}" in out
    assert lowest in out.partition("Recall by class")[2]
    recall = "Recall by class, on 2 streams (80 labelled rows)"
    assert {"Least accurate: wrong", recall, lowest} <= set(Page("r.html").texts)


def test_labels_only_score_unless_they_are_fed_back(replay):
    def answers(*arguments):
        replay(*arguments, "--predictions", "p.csv")
        return pd.read_csv("p.csv").confidence.tolist()

    assert answers("bare.npy") == answers("gate.npz") != answers("gate.npz", "--feedback", "0.3")


def test_a_review_labels_chosen_rows_halfway_and_scores_the_rest(replay, model, shifted):
    rows, labels = shifted.rows[:320], (shifted.labels[:320] == 0) + shifted.labels[:320]
    np.savez("merged.npz", features=rows, labels=labels)  # this camera calls class 0 class 1

    def second_half(review):
        adapter, answers = Adapter(model), []
        for start in range(0, 320, 8):
            if start == 160:
                adapter.label({item.ref: labels[int(item.ref)] for item in adapter.review(review)})
            answers += adapter.predict(rows[start : start + 8]).tolist()
            adapter.partial_fit(rows[start : start + 8])
        return np.mean(answers[160:] == labels[160:])

    summary = json.loads(replay("merged.npz", "bare.npy", "--json", "--review", 30).out)
    merged, bare = summary["streams"]
    without, with_labels = second_half(0), second_half(30)
    assert with_labels > without and bare["review"] is None
    assert list(merged["review"].values()) == [30, without, with_labels, summary["review_gain"]]
    unreviewed = json.loads(replay("merged.npz", "--json").out)["streams"][0]
    assert unreviewed | {"review": merged["review"]} == merged
    out = replay("merged.npz", "--review", 30, "--report", "r.html").out
    assert f"{with_labels:.1%}" in out and f"{with_labels:.1%}" in Page("r.html").texts


def test_without_labels_there_is_agreement_tdas_and_drift_but_no_accuracy(replay):
    (stream,) = json.loads(replay("bare.npy", "--json").out)["streams"]
    assert stream["adapted_accuracy"] is None and stream["gain"] is None
    heading, _, line, _ = replay("bare.npy").out.splitlines()
    shown = dict(zip(heading.split(), line.split(), strict=True))
    assert "adapted" not in shown
    assert shown["agree"] == f"{stream['agreement']:.1%}"
    assert shown["TDAS"] == f"{stream['tdas']:.2f}"
    assert shown["drift"] == f"{stream['drift_score']:.2f}"


def test_rows_without_a_label_do_not_count_and_a_strange_class_is_wrong(replay, model, shifted):
    rows = shifted.rows[:4]
    np.savez("few.npz", features=rows, labels=[*model.predict(rows[:2]), -1, 99])
    _, out, err = replay("few.npz", "--json")
    assert json.loads(out)["frozen_accuracy"] == pytest.approx(2 / 3)
    assert "count as wrong: 1" in err


def test_columns_in_another_order_give_the_same_answers(streamda, shifted):
    frame = pd.DataFrame(shifted.rows[:200, :3], columns=["hue", "size", "speed"])
    SourceModel.fit(frame, shifted.labels[:200], columns=frame.columns).save("model")
    frame.to_csv("a.csv")
    frame.iloc[:, ::-1].rename(columns=str.upper).to_parquet("b.parquet")
    streamda("replay", "model", "a.csv", "b.parquet", "--predictions", "p.csv")
    a, b = pd.read_csv("p.csv").confidence.to_numpy().reshape(2, 200)
    np.testing.assert_array_equal(a, b)


def test_files_of_one_name_stay_apart(replay):
    Path("tuesday").mkdir()
    Path("tuesday/short.npz").write_bytes(Path("short.npz").read_bytes())
    streams = json.loads(replay("short.npz", "tuesday/short.npz", "--json").out)["streams"]
    assert [stream["name"] for stream in streams] == ["short.npz", "tuesday/short.npz"]


def test_a_daemons_settings_apply_except_that_it_only_observes(replay):
    def refreshes_and_gain(settings):
        Path("daemon.toml").write_text(settings)
        summary = json.loads(replay("gate.npz", "--json", "--config", "daemon.toml").out)
        return summary["streams"][0]["refreshes"], summary["gain"]

    assert refreshes_and_gain("gamma = 1e-9")[0] == 0
    assert refreshes_and_gain("observe_only = true")[1] > 0.02


@pytest.mark.skipif(not torch_installed(), reason="needs torch")
def test_tunings_are_counted_and_a_stream_too_short_for_one_is_named(replay, monkeypatch):
    monkeypatch.setenv("STREAMDA_TUNE_ROUNDS", "1")
    _, out, err = replay("gate.npz", "short.npz", "--tune")
    assert " of 2 " in out and " 0 of 0 " in out
    assert "short: never tuned" in err


def test_the_report_is_one_page_with_plots_for_each_stream(replay):
    out = replay("gate.npz", "bare.npy", "--json", "--report", "r.html").out
    page = Page("r.html")
    assert page.tags.count("svg") == 10 and "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    for title in (
        "Accuracy over",
        "Agreement with",
        "Health",
        "Subspace dim",
        "TDAS (",
        "Drift score",
    ):
        assert any(text.startswith(title) for text in page.texts), title
    gate = json.loads(out)["streams"][0]
    assert f"{gate['adapted_accuracy']:.1%}" in page.texts
    assert {decision["reason"] for decision in gate["decisions"]} <= set(page.texts)


def test_the_report_lists_streams_worst_first_without_labels(replay, shifted, rng):
    np.save("clear.npy", shifted.rows[:320])
    np.save("noisy.npy", shifted.rows[:320] + rng.normal(0, 2 * shifted.rows.std(), (320, 48)))
    out = replay("clear.npy", "noisy.npy", "--json", "--report", "r.html").out
    clear, noisy = json.loads(out)["streams"]
    assert 0 <= noisy["health"] < clear["health"] <= 1
    texts = Page("r.html").texts
    assert [text for text in texts if text in ("clear", "noisy")] == ["noisy", "clear"] * 2
    assert {f"{noisy['health']:.2f}", f"{noisy['confidence']:.0%}"} <= set(texts)
    assert {f"{each['share']:.1%}" for each in noisy["classes"]} <= set(texts)


def test_each_headline_says_what_it_was_measured_on(replay, shifted):
    np.save("few.npy", shifted.rows[:24])
    out = replay("short.npz", "few.npy", "--report", "some.html").out
    texts, basis = Page("some.html").texts, "1 of 2 streams (40 labelled rows)"
    assert basis in out and {f"accuracy, on {basis}", f"points, on {basis}"} <= set(texts)
    assert "mean of all 2 streams (64 rows)" in texts and "Mean gain" not in texts

    replay("few.npy", "--report", "none.html")
    texts = Page("none.html").texts
    assert any("No row has a label" in text for text in texts)
    assert not [x for x in texts if x.lower() in ("gain", "source", "recall") or "scoring" in x]


def test_the_report_fits_a_phone_and_has_a_dark_mode(replay, shifted, browser):
    np.save(f"{'long_' * 20}.npy", shifted.rows[:64])
    replay("short.npz", f"{'long_' * 20}.npy", "--report", "r.html")
    browser.open(Path("r.html").resolve().as_uri())
    with browser.phone(), browser.dark():
        browser.each("details", "node.open = true")
        browser.check_layout()
        assert max(browser.each("section *", "node.getBoundingClientRect().right")) <= 360
        (colour,) = browser.each("body", "getComputedStyle(node).backgroundColor.match(/\\d+/g)")
        assert max(map(int, colour)) < 60


def test_a_plots_line_has_the_right_height_and_a_gap_where_nothing_is_known():
    plot = Plot("", 0.5, 1, "", np.array([8, 16, 24, 32]), {})
    assert plot.path(np.array([1, 0.75, np.nan, 0.5])) == "M8 0.0h0L16 50.0M32 100.0h0"


def test_a_recording_of_one_row_gets_its_report(replay, shifted):
    np.save("one.npy", shifted.rows[:1])
    for _ in range(2):  # a report may replace an earlier one
        assert replay("one.npy", "--report", "r.html").status == 0
    assert Page("r.html").tags.count("svg") == 5


def test_names_stay_text_in_the_terminal_the_page_and_a_spreadsheet(streamda, shifted):
    name, rows = "=<img src=x>[red]$x", shifted.rows[:40]
    labels = np.where(shifted.labels[:40] % 2, "=1+1", "<big>")
    SourceModel.fit(rows, labels).save("<i>")
    np.savez(f"{name}.npz", features=rows, labels=labels, **{"<u>": np.arange(40)})
    outcome = streamda("replay", "<i>", f"{name}.npz", "--report", "r", "--predictions", "p")
    assert name in outcome.err
    page = Page("r")
    assert name in page.texts and not {"img", "i", "u", "big"} & set(page.tags)
    answers = pd.read_csv("p")
    assert set(answers.stream) == {f"'{name}"} and set(answers.label) == {"'=1+1", "<big>"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gate.npz narrow.npy", "narrow.npy, row 1: 47 values, but the model takes 48"),
        ("gate.npz absent.npz", "absent.npz"),
        ("bare.npy --feedback 0.1", "no labels for --feedback"),
        ("bare.npy gate.npz --labels bare.txt", "cannot label 2 recordings"),
        ("bare.npy --labels bare.txt --predictions bare.txt", "is an input"),
        ("gate.npz --predictions gate.npz", "is an input"),
        ("gate.npz --predictions out --report out", "two outputs"),
        ("gate.npz --report nowhere/r.html", "no folder"),
        ("--predictions table.csv gate.npz", "table.csv is not a file of predictions"),
        ("--report short.npz gate.npz", "short.npz is not a replay report"),
        ("gate.npz --report other.sda", "other.sda is not a replay report"),
        ("gate.npz --predictions other.sda", "other.sda is not a file of predictions"),
        ("gate.npz --report index.html", "index.html is not a replay report"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(replay, model, shifted, arguments, message):
    model.save("other.sda")
    Path("index.html").write_text("<!doctype html><title>Our cameras</title>")
    np.save("narrow.npy", shifted.rows[:, 1:])
    np.savetxt("bare.txt", shifted.labels)
    np.savetxt("table.csv", shifted.rows[:3], delimiter=",")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = replay(*arguments.split())
    assert (status, out) == (1, "") and message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_rolling_mean_is_pandas_own():
    hits = np.random.default_rng(0).random(50) < 0.7
    expected = pd.Series(hits).rolling(7, min_periods=1).mean()
    np.testing.assert_allclose(rolling_mean(hits, 7), expected)


def test_refit_plays_each_stream_from_a_model_that_the_others_taught(replay, model, shifted):
    rows, labels = shifted.rows[:96], shifted.labels[:96]
    np.savez("new.npz", features=rows, labels=labels)
    np.save("peer.npy", shifted.rows[400:800])
    summary = json.loads(replay("new.npz", "peer.npy", "--refit", "--json").out)
    new, peer = summary["streams"]
    better = refit(model, [Adapter(model).partial_fit(shifted.rows[400:800])])
    expected = np.mean(play(better, rows).adapted == labels)
    assert (new["refit"]["cameras"], new["refit"]["accuracy_with"]) == (1, expected)
    assert summary["refit_gain"] == expected - new["adapted_accuracy"]
    assert peer["refit"] is None
    assert "Refitted on the other streams" in replay("new.npz", "short.npz", "--refit").out
    assert "two or more" in replay("new.npz", "--refit").err
