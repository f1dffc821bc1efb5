import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from PIL import Image
from scipy.special import softmax

from harness.pictures import WIDTH, picture, pooling_nodes, tiny_backbone, write_model
from streamda import SourceModel
from streamda.model.classifier import read_classifier
from streamda.pictures.backbone.loading import Choice, backbone_for, open_backbone

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def vectors(backbone, pictures):
    return backbone.embed([backbone.resize(each) for each in pictures])


def cell_means(pictures):
    cells = np.array(pictures, float).reshape(-1, 4, 4, 4, 4, 3).mean((2, 4))
    return cells.transpose(0, 3, 1, 2)


@pytest.fixture
def pictures(rng):
    return [picture("busy", rng, (16, 16)) for _ in range(21)]


@pytest.mark.parametrize("batch", ["any", 1, 4])
def test_vectors_are_right_whatever_batch_the_file_fixes(tmp_path, pictures, batch):
    backbone = open_backbone(Choice(str(tiny_backbone(tmp_path / "b.onnx", batch))))

    expected = (cell_means(pictures) / 255 - MEAN[:, None, None]) / DEVIATION[:, None, None]
    assert np.allclose(vectors(backbone, pictures), expected.reshape(21, -1), atol=1e-4)


def test_a_model_of_bytes_with_channels_last_gets_raw_pixels(tmp_path, pictures):
    nodes = [make_node("Cast", ["x"], ["map"], to=onnx.TensorProto.FLOAT)]
    path = write_model(tmp_path / "b.onnx", nodes, [1, "h", "w", 3], dtype=onnx.TensorProto.UINT8)

    backbone = open_backbone(Choice(str(path), size="16"))

    assert np.allclose(vectors(backbone, pictures), np.mean(pictures, (1, 2)), atol=1e-3)


@pytest.mark.parametrize(
    ("outputs", "decides", "width"), [(2, False, WIDTH), (40, True, WIDTH), (40, False, 40)]
)
def test_a_classifier_is_cut_and_an_embedding_is_not(tmp_path, rng, outputs, decides, width):
    nodes = [*pooling_nodes(), make_node("MatMul", ["vectors", "w"], ["y"])]
    nodes += [make_node("Softmax", ["y"], ["p"])] * decides
    weights = {"w": rng.normal(size=(WIDTH, outputs))}
    path = write_model(tmp_path / "b.onnx", nodes, ["n", 3, 16, 16], weights)

    assert open_backbone(Choice(str(path))).width == width


def test_the_record_of_a_backbone_brings_back_its_file_and_preprocessing(backbone_path, pictures):
    first = open_backbone(Choice(str(backbone_path), pixels="0.1,0.2,0.3/0.5,0.5,0.25"))

    again = backbone_for(str(first.extractor))

    assert np.array_equal(vectors(again, pictures), vectors(first, pictures))


def test_another_backbone_is_refused_and_a_renamed_one_is_not(tmp_path, backbone, backbone_path):
    recorded = str(backbone.extractor)
    renamed = shutil.copy(backbone_path, tmp_path / "renamed.onnx")

    assert backbone_for(recorded, str(renamed)).extractor == backbone.extractor
    for other in (tiny_backbone(tmp_path / "other.onnx", 1), "facebook/dinov2-small"):
        with pytest.raises(ValueError, match="not the backbone that the source model was fitted"):
            backbone_for(recorded, str(other))
    with pytest.raises(ValueError, match="for the extractor 'reid-v2'"):
        backbone_for("reid-v2", str(renamed))


def test_what_is_no_backbone_is_refused_by_its_cause(tmp_path, backbone_path):
    (tmp_path / "text.onnx").write_text("hello")
    write_model(tmp_path / "head.onnx", [make_node("Relu", ["x"], ["y"])], ["n", 8])
    causes = {
        Choice(str(tmp_path / "text.onnx")): "not an ONNX model",
        Choice(str(tmp_path / "head.onnx")): "must take a batch of RGB or grey pictures",
        Choice("models/missing.onnx"): "there is no file models/missing.onnx",
        Choice(str(backbone_path), size="32"): "fixes its input at 16x16",
        Choice(str(backbone_path), pixels="bright"): "--pixels is imagenet",
    }
    for choice, cause in causes.items():
        with pytest.raises((ValueError, OSError), match=cause):
            open_backbone(choice)


def classifier(path, rng, outputs=40, name="output0", **metadata):
    nodes = [*pooling_nodes(), make_node("Gemm", ["vectors", "w", "b"], [name])]
    weights = {"w": rng.normal(size=(WIDTH, outputs)), "b": rng.normal(size=outputs)}
    model = onnx.load(write_model(path, nodes, [1, 3, 16, 16], weights))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return str(path), weights


@pytest.mark.parametrize(("outputs", "name"), [(40, "output0"), (1000, "495")])
def test_a_timm_classifier_is_cut_and_gets_its_own_preprocessing(tmp_path, rng, outputs, name):
    path, _ = classifier(tmp_path / "b.onnx", rng, outputs, name)
    config = {"input_size": [3, 16, 16], "mean": [0.5] * 3, "std": [0.5] * 3, "crop_pct": 0.8}
    config["interpolation"] = "bilinear"
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": config}))

    backbone = open_backbone(Choice(path))

    assert backbone.width == WIDTH
    assert str(backbone.extractor).endswith("cut 16x16 crop=0.8 bilinear signed rounded")


def test_a_file_in_a_repositorys_onnx_folder_gets_the_settings_above_it(tmp_path, rng):
    (tmp_path / "onnx").mkdir()
    path, _ = classifier(tmp_path / "onnx/model.onnx", rng, 2, "logits")
    steps = {"size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(steps))
    (tmp_path / "config.json").write_text('{"id2label": {"0": "shut", "1": "open"}}')

    assert open_backbone(Choice(path)).extractor.preprocessing.pixels == "signed"
    assert read_classifier(path).names == ["shut", "open"]


def test_an_ultralytics_classifier_keeps_its_answers_and_its_class_names(streamda, rng):
    names = ["shut", "ajar", "open"]  # not in sorted order
    notes = {"task": "classify", "imgsz": "[16, 16]", "names": str(dict(enumerate(names)))}
    _, weights = classifier("best.onnx", rng, 3, author="Ultralytics", **notes)
    inputs = []
    for number in range(40):
        blotches = Image.fromarray(rng.integers(256, size=(4, 6, 3), dtype=np.uint8))
        Path("photos").mkdir(exist_ok=True)
        (photo := blotches.resize((46, 32))).save(f"photos/{number}.png")
        # torchvision's Resize(16) and CenterCrop(16), which leaves 4 and 3 of the 7 columns out.
        inputs.append(photo.resize((23, 16), Image.Resampling.BILINEAR).crop((4, 0, 20, 16)))
    scores = cell_means(inputs).reshape(40, -1) / 255 @ weights["w"] + weights["b"]

    assert not streamda("fit", "photos", "--classifier", "best.onnx", "-o", "model.sda").status
    assert not streamda("embed", "photos", "--model", "model.sda", "-o", "rows.npz").status

    found = SourceModel.load("model.sda").predict_proba(np.load("rows.npz")["features"])
    assert np.allclose(found, softmax(scores, 1)[:, np.argsort(names)], atol=0.01)


def test_a_model_whose_layout_is_not_a_backbones_stops_with_the_cause(tmp_path, rng):
    detector, _ = classifier(tmp_path / "a.onnx", rng, task="detect", imgsz="[16, 16]")
    nodes = [*pooling_nodes(), make_node("Softmax", ["vectors"], ["p"])]
    headless = write_model(tmp_path / "b.onnx", nodes, [1, 3, 16, 16])

    with pytest.raises(ValueError, match="for the task 'detect'"):
        open_backbone(Choice(detector))
    with pytest.raises(ValueError, match="class scores, and has no last dense layer"):
        open_backbone(Choice(str(headless)))
    (tmp_path / "preprocessor_config.json").write_text('{"size": 16, "do_pad": true}')
    with pytest.raises(ValueError, match="does not have the step do_pad"):
        open_backbone(Choice(str(tiny_backbone(tmp_path / "c.onnx"))))
