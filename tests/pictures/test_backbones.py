import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from PIL import Image

from harness.pictures import WIDTH, picture, pooling_nodes, tiny_backbone, write_model
from streamda.pictures.backbone import hub
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.backbone.loading import Choice, backbone_for, open_backbone
from streamda.pictures.backbone.preprocessing import Preprocessing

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
    ("outputs", "softmax", "width"), [(2, False, WIDTH), (40, True, WIDTH), (40, False, 40)]
)
def test_a_classifier_is_cut_and_an_embedding_is_not(tmp_path, rng, outputs, softmax, width):
    nodes = [*pooling_nodes(), make_node("MatMul", ["vectors", "w"], ["y"])]
    nodes += [make_node("Softmax", ["y"], ["p"])] * softmax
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


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.mark.parametrize("kind", ["Bit", "ConvNext", "ViT", "CLIP", "DeiT"])
@pytest.mark.parametrize("size", [(150, 150), (333, 201), (90, 400)])
def test_preprocessing_is_that_of_the_models_own_library(transformers, rng, kind, size):
    settings = {"size": {"shortest_edge": 224}} if kind == "ConvNext" else {}
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    photo = picture("free", rng, (9, 9)).resize(size, Image.Resampling.BICUBIC)

    steps = Preprocessing.from_hugging_face(processor.to_dict())

    found = steps.normalise(steps.resize(photo).transpose(2, 0, 1)[None])
    assert np.abs(found - processor(photo)["pixel_values"][0]).max() < 0.04  # two steps of 255
    assert Extractor.parse(str(Extractor("a/b", "0" * 12, True, steps))).preprocessing == steps


def test_a_hugging_face_model_is_exported_once_and_then_runs_without_torch(
    transformers, tmp_path, pictures
):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_hidden_layers=1, **sizes)
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    for each in (model, processor):
        each.save_pretrained(tmp_path / "vit")

    backbone = open_backbone(Choice(str(tmp_path / "vit")))

    tokens = model.vit(**processor(pictures, return_tensors="pt")).last_hidden_state
    assert np.allclose(vectors(backbone, pictures), tokens[:, 0].detach(), atol=1e-3)
    copied = shutil.copy(hub.exported(tmp_path / "vit", None), tmp_path / "copied.onnx")
    program = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
from streamda.pictures.backbone.loading import backbone_for
for given in {[str(tmp_path / "vit"), str(copied)]}:
    backbone_for({str(backbone.extractor)!r}, given)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
