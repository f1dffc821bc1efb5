"""A new backbone reaches a running `watch`, and the cameras' labels follow it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from harness import live
from harness.daemons import running_daemon, wait_for
from harness.pictures import COLOURS, WIDTH, picture, pooling_nodes, write_model
from streamda import Client, SourceModel
from streamda.model.source_file import RefitVerdict
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.backbone.preprocessing import Preprocessing
from streamda.wire.messages import MAX_FILE_BYTES, Refusal

TRUTH = {"gate": "busy", "yard": "free"}


def model_with_backbone(path, sign, spare_bytes=0):
    """The backbones of the two signs have one width, and each misleads the other's model."""
    rng = np.random.default_rng(0)
    nodes = [*pooling_nodes(), make_node("MatMul", ["vectors", "mix"], ["mixed"])]
    weights = {"mix": sign * rng.normal(size=(WIDTH, WIDTH)), "spare": np.zeros(spare_bytes // 4)}
    graph = write_model(path, nodes, ["batch", 3, 16, 16], weights).read_bytes()
    extractor = str(Extractor.of_trained(graph, Preprocessing((16, 16))))
    labels = list(COLOURS) * 40
    backbone = backbone_for(extractor, None, graph)
    rows = backbone.embed([backbone.resize(picture(label, rng)) for label in labels])
    return replace(SourceModel.fit(rows, labels, extractor=extractor), backbone=graph)


def embedded(model, pictures):
    backbone = backbone_for(model.extractor, None, model.backbone)
    return backbone.embed(list(map(backbone.resize, pictures)))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The second one's file is larger than any one message may be."""
    folder = tmp_path_factory.mktemp("models")
    old = model_with_backbone(folder / "graph", 1)
    new = model_with_backbone(folder / "graph", -1, MAX_FILE_BYTES)
    old.save(folder / "old.sda")
    verdict = RefitVerdict("better", "", old.fingerprint)
    replace(new, refit_verdict=verdict).save(folder / "new.sda")
    return old, new, folder


def test_watch_follows_a_rollout_a_restart_and_going_back_and_every_label_survives(
    streamda, models, rng, tmp_path
):
    old, new, folder = models
    frames = {camera: [picture(label, rng) for _ in range(200)] for camera, label in TRUTH.items()}
    assert set(new.predict(embedded(old, frames["gate"]))) == {"free"}
    tables = (f'[cameras.{name}]\nsource = "live/{name}"\nrate = 20\n' for name in TRUTH)
    (config := tmp_path / "cameras.toml").write_text(
        'results = "results.jsonl"\ncrops.folder = "crops"\n' + "".join(tables)
    )
    endpoint = f"tcp://127.0.0.1:{live.free_port()}"
    serve, to = (folder / "old.sda", "--bind", endpoint), ("--to", endpoint, "--timeout", 60)

    def status(name):
        return client.status()["streams"].get(name, {"rows": 0})

    def answered_by(model):
        """Rows count only under the model that the stream is on."""
        for name in TRUTH:
            enough = status(name)["rows"] + 8
            wait_for(lambda: status(name)["rows"] >= enough)  # noqa: B023
            assert status(name)["fingerprint"] == model.fingerprint

    def labels():
        return {each.ref: (each.label, each.in_use) for each in client.labels("gate")}

    with (
        Client(endpoint, 60) as client,
        live.filling_folders({tmp_path / "live" / x: frames[x] for x in TRUTH}, 0.04),
        live.running_watch(config, endpoint),
    ):
        with running_daemon(*serve, state="state"):
            answered_by(old)
            kept, withdrawn, changed, lost, late = (x.ref for x in client.review("gate", 5))
            client.label("gate", dict.fromkeys([kept, withdrawn, changed, lost], "busy"))
            wait_for(Path("crops", lost).exists)
            Path("crops", lost).unlink()

            rolled = streamda("rollout", folder / "new.sda", *to)
            assert "Rolled out" in rolled.out
            answered_by(new)
            wait_for(lambda: status("gate")["labels"] == 3)
            assert status("gate")["labels_unembedded"] == 1
            assert set(new.predict(client.labelled("gate").rows)) == {"busy"}
            told = client.label("gate", {withdrawn: None, changed: "free", late: "busy"})
            assert told.accepted == 3
            client.label("gate", {changed: "busy"})
            client.label("gate", {(added := client.refs("gate")[-1]): "busy"})

        with running_daemon(*serve, state="state"):
            standing = dict.fromkeys([kept, changed, late, added], ("busy", True))
            assert labels() == standing | {lost: ("busy", False)}
            answered_by(new)
            assert "Gone back" in streamda("rollout", "--back", *to).out
            answered_by(old)
            wait_for(lambda: labels() == standing | {lost: ("busy", True)})
            assert set(old.predict(client.labelled("gate").rows)) == {"busy"}
            wait_for(lambda: Path("crops", withdrawn).stat().st_mode & 0o200)

    results = map(json.loads, Path("results.jsonl").read_text().split("\n")[:-1])
    assert {(each["camera"], each["label"]) for each in results} == set(TRUTH.items())
    log = Path("watch.log").read_text()
    assert 'labels without a picture camera="gate"' in log and "refuses" not in log
    assert not Path("crops", kept).stat().st_mode & 0o222


def test_without_watch_a_rollout_keeps_the_labels_and_the_earlier_model_still_answers(
    streamda, models, rng
):
    old, _, folder = models
    (new := model_with_backbone(Path("graph"), -1)).save("new.sda")
    pictures, refs = [picture("busy", rng) for _ in range(3)], ["0.png", "1.png", "gone.png"]
    Path("frames/gate").mkdir(parents=True)
    for each, ref in zip(pictures, refs[:2], strict=False):
        each.save(f"frames/gate/{ref}")
    with (
        running_daemon(folder / "old.sda") as daemon,
        Client(daemon.endpoint, 60, extractor=old.extractor) as client,
    ):
        client.teach("gate", rows := embedded(old, pictures), ["busy"] * 3, refs)
        command = "rollout", "new.sda", "--to", daemon.endpoint, "--timeout", 60
        assert "unproven: labels cannot score another backbone" in streamda(*command).err
        assert client.status()["daemon"]["fingerprint"] == old.fingerprint
        assert "embeds the labelled crops again" in streamda(*command, "--force").out
        export = streamda("labelled", "-o", "labels.npz", *command[2:])
        assert "Left out 3 labels that wait" in export.out and "no label is in use" in export.err
        assert "add --pictures DIR" in streamda(*command, "--backbone", "graph").err
        said = streamda(*command, "--pictures", "frames").out
        assert "pictures of 2 label(s)" in said and "1 label(s) are kept unused" in said
        assert np.allclose(client.labelled("gate").rows, embedded(new, pictures[:2]), atol=1e-4)
        assert len(client.labels("gate")) == 3

        with pytest.raises(Refusal, match="these rows come from"):
            client.predict("gate", rows)
        assert client.predict_with(old.fingerprint, "gate", rows).labels == ["busy"] * 3
        with pytest.raises(Refusal, match="these rows come from"):
            client.predict_with(new.fingerprint, "gate", rows)
        client.extractor = None
        with pytest.raises(Refusal, match=f"name no extractor.*{new.extractor}"):
            client.predict("gate", rows)
        with pytest.raises(Refusal, match="name no extractor"):
            client.teach("gate", rows, ["busy"] * 3)
        assert client.status()["streams"]["gate"]["rows_answered"] == 0
