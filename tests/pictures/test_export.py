"""Hugging Face models, each compared with transformers' own. Their weights are random."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from harness.pictures import picture
from streamda.pictures.backbone import declared, hub
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.backbone.loading import Choice, open_backbone

torch = pytest.importorskip("torch", reason="needs the pictures extra")
transformers = pytest.importorskip("transformers", reason="needs the pictures extra")
export = pytest.importorskip("streamda.pictures.backbone.export")

pytestmark = pytest.mark.filterwarnings("ignore")
LAYER = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
VISION = {"image_size": 16, "patch_size": 8, "num_hidden_layers": 1, **LAYER}
SQUARE = {"height": 16, "width": 16}


def vectors(backbone, pictures):
    return backbone.embed([backbone.resize(each) for each in pictures])


@pytest.fixture
def pictures(rng):
    return [picture("busy", rng, (16, 16)) for _ in range(5)]


def saved(folder, model, processor):
    for each in (model, processor):
        each.save_pretrained(folder)
    return str(folder)


def exported(folder, size=None):
    export.export(str(folder), folder, size)
    return open_backbone(Choice(str(next(folder.glob("*.onnx")))))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in ("Bit", "ViT", "DeiT", "Levit", "PoolFormer", "MobileNetV2")),
        ("ConvNext", {"size": 224}),
        ("CLIP", {"size": 224, "crop_size": 224}),
        ("MobileViT", {}),
        ("MobileViT", {"size": 288, "crop_size": 256}),
        ("EfficientNet", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
@pytest.mark.parametrize("size", [(150, 150), (333, 201), (90, 400)])
def test_preprocessing_is_that_of_the_models_own_library(rng, kind, settings, size):
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    photo = picture("free", rng, (9, 9)).resize(size, Image.Resampling.BICUBIC)

    steps = declared.of_hugging_face(processor.to_dict() | settings)  # as older files spell it

    found = steps.normalise(steps.resize(photo).transpose(2, 0, 1)[None])
    levels = 255 * steps.statistics[1, :, None, None]
    assert (np.abs(found - processor(photo)["pixel_values"][0]) * levels).max() < 2.1
    assert Extractor.parse(str(Extractor("a/b", "0" * 12, True, steps))).preprocessing == steps


def test_a_vit_is_exported_at_another_size(tmp_path, pictures):
    model = transformers.ViTModel(transformers.ViTConfig(**VISION)).eval()
    saved(tmp_path, model, processor := transformers.ViTImageProcessorPil(size=SQUARE))

    found = vectors(exported(tmp_path, (32, 32)), pictures)

    inputs = processor(pictures, size={"height": 32, "width": 32}, return_tensors="pt")
    expected = model(**inputs, interpolate_pos_encoding=True).pooler_output
    assert np.allclose(found, expected.detach(), atol=1e-3)


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_a_fine_tuned_clip_gives_the_vectors_that_its_classifier_takes(tmp_path, pictures, kind):
    config = getattr(transformers, f"{kind}Config")(vision_config=VISION)
    model = getattr(transformers, f"{kind}ForImageClassification")(config).eval()
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(size=SQUARE, crop_size=SQUARE)
    saved(tmp_path, model, processor)

    scores = model.classifier(torch.tensor(vectors(exported(tmp_path), pictures))).detach()

    expected = model(**processor(pictures, return_tensors="pt")).logits.detach()
    assert np.allclose(scores, expected, atol=0.01 * expected.abs().max())


def test_a_vit_that_timm_saved_is_exported_at_another_size(tmp_path, pictures):
    timm = pytest.importorskip("timm", reason="needs timm")
    model = timm.create_model("test_vit", num_classes=3).eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)

    backbone = exported(tmp_path, (32, 32))

    model.set_input_size((32, 32))
    inputs = torch.tensor(export._inputs(backbone.extractor.preprocessing, pictures))
    scores = model.head(torch.tensor(vectors(backbone, pictures)))
    assert torch.allclose(scores, model(inputs), atol=1e-3)


def test_an_export_stops_if_the_library_prepares_pictures_otherwise(tmp_path):
    model = transformers.ViTModel(transformers.ViTConfig(**VISION))
    # A key that means something to another processor, and nothing to this one.
    saved(tmp_path, model, transformers.ViTImageProcessorPil(size=SQUARE, include_top=True))

    with pytest.raises(ValueError, match="test picture differs from ViTImageProcessor"):
        exported(tmp_path)
    assert not list(tmp_path.glob("*.onnx"))


def test_a_model_is_exported_once_and_then_runs_without_torch(tmp_path, pictures):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).eval()
    processor = transformers.ViTImageProcessorPil(size=SQUARE)

    backbone = open_backbone(Choice(saved(tmp_path / "vit", model, processor)))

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
