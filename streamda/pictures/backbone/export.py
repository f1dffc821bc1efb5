"""The one-off export of a Hugging Face image model. `hub` runs it as a program."""

import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from PIL import Image
from transformers.utils.hub import cached_file

from streamda.files.outputs import replacing
from streamda.model.graphs import Session
from streamda.pictures.backbone import declared, hub
from streamda.pictures.backbone.extractor import FILE, METADATA_KEY, Extractor
from streamda.pictures.backbone.preprocessing import Preprocessing, Size

OPSET = 17
TEST_SIZES = (401, 299), (280, 517), (333, 333)
TOLERANCE = 2  # grey levels on average; the library's own two resizers differ by less


class Pooled(torch.nn.Module):
    """Wraps a model to give its pooled output, or its class token if it has none."""

    def __init__(self, model: Any, has_pooler: bool, resized: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler
        # A transformer refuses another size than its own, unless it is told to interpolate.
        can = any(hasattr(part, "interpolate_pos_encoding") for part in model.modules())
        self.options = {"interpolate_pos_encoding": True} if resized and can else {}

    def forward(self, pixels: torch.Tensor) -> Any:
        output = self.model(pixel_values=pixels, **self.options)
        for name in ("logits", "pooler_output") if self.has_pooler else ():
            if output.get(name) is not None:
                return output[name].flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


@torch.no_grad()
def export(name: str, folder: Path, size: Size | None) -> None:
    """Write the ONNX file, once its preprocessing and its vectors agree with transformers' own."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    own = declared.of_hugging_face(processor.to_dict())
    steps = replace(own, size=size or own.size)
    network = _load(name, None if steps == own else steps.size)
    weights = Path(str(cached_file(name, hub.WEIGHTS)))
    origin = FILE if Path(name).is_dir() else name
    extractor = Extractor(origin, hub.weights_digest(weights), False, steps)

    blotches = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    pictures = [Image.fromarray(blotches).resize(size) for size in TEST_SIZES]
    theirs = processor(pictures, return_tensors="pt")["pixel_values"].numpy()
    ours, grey_level = _inputs(own, pictures), 1 / 255 / own.statistics[1, :, None, None]
    if ours.shape != theirs.shape or not np.mean(abs(ours - theirs) / grey_level) < TOLERANCE:
        raise ValueError(
            f"streamda's preprocessing of a test picture differs from {type(processor).__name__}'s"
        )

    inputs = torch.from_numpy(_inputs(steps, pictures))
    content: Any = BytesIO()
    expected = network(inputs).numpy()
    torch.onnx.export(
        network,
        (inputs[:2],),
        content,
        input_names=["pixels"],
        output_names=["vectors"],
        dynamic_axes={"pixels": {0: "batch"}, "vectors": {0: "batch"}},
        opset_version=OPSET,
        dynamo=False,  # The newer exporter needs onnxscript, and writes the weights apart.
    )
    model = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(model, {METADATA_KEY: str(extractor)})
    found = Session(model).run(inputs.numpy(), "vectors")
    if not np.allclose(found, expected, atol=1e-2 * expected.std()):
        raise ValueError("its ONNX does not give the same vectors as the model itself")
    file = f"{steps.size[0]}x{steps.size[1]}{'.own' * (steps == own)}.checked.onnx"
    with replacing(folder / file) as draft:
        draft.chmod(0o644)  # a public model, which a service's user may need to read
        draft.write_bytes(model.SerializeToString())


def _inputs(steps: Preprocessing, pictures: list[Image.Image]) -> Any:
    return steps.normalise(np.stack([steps.resize(each).transpose(2, 0, 1) for each in pictures]))


def _load(name: str, size: Size | None) -> Pooled:
    """Load the model for another `size` than its own, or None. No pickle or own code is run."""
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    # timm saves this argument with a fine-tuned model, and transformers passes it a second time.
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)
    # A fine-tuned CLIP or SigLIP has no text model, and its classifier does not use the pooler.
    fine_tuned = hasattr(config, "vision_config") and "Classification" in str(config.architectures)
    kind = transformers.AutoModelForImageClassification if fine_tuned else transformers.AutoModel
    model, report = kind.from_pretrained(
        name,
        config=config,
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation="eager",
        output_loading_info=True,
    )
    # A classifier's file has no pooler, and transformers makes up a random one.
    missing = [key for key in report["missing_keys"] if "num_batches_tracked" not in key]
    if any("pooler" not in key for key in missing):
        raise ValueError(f"its file lacks weights, such as {min(missing)}")
    if fine_tuned:
        model.classifier = torch.nn.Identity()
    else:
        model = getattr(model, "vision_model", model)
    if size and hasattr(getattr(model, "timm_model", None), "set_input_size"):
        model.timm_model.set_input_size(img_size=size[::-1])
    return Pooled(model.float(), not missing, bool(size)).eval()


if __name__ == "__main__":
    name, folder, *sides = sys.argv[1:]
    try:
        export(name, Path(folder), (int(sides[0]), int(sides[1])) if sides else None)
    except Exception as error:
        print(" ".join(str(error).split()) or repr(error))
        sys.exit(1)
