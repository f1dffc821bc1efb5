"""The one-off export of a Hugging Face image model. `hub` runs it as a program."""

import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from transformers.utils.hub import cached_file

from streamda.model.graphs import Session
from streamda.pictures.backbone import hub
from streamda.pictures.backbone.extractor import FILE, Extractor
from streamda.pictures.backbone.preprocessing import Preprocessing, Size

OPSET = 17


class Pooled(torch.nn.Module):
    """A model's own summary of a picture, or its class token if it has none."""

    def __init__(self, model: Any, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler

    def forward(self, pixels: torch.Tensor) -> Any:
        output = self.model(pixel_values=pixels)
        if self.has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def export(name: str, folder: Path, size: Size | None) -> None:
    network = _load(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    own = Preprocessing.from_hugging_face(processor.to_dict())
    steps = replace(own, size=size or own.size)
    weights = Path(str(cached_file(name, hub.WEIGHTS)))
    origin = FILE if Path(name).is_dir() else name
    extractor = Extractor(origin, hub.weights_digest(weights), False, steps)

    pictures = torch.randn(3, 3, *steps.size[::-1], generator=torch.Generator().manual_seed(0))
    content: Any = BytesIO()
    with torch.no_grad():
        expected = network(pictures).numpy()
        # The tracing exporter: the newer one needs onnxscript, and writes the weights apart.
        torch.onnx.export(
            network,
            (pictures[:2],),
            content,
            input_names=["pixels"],
            output_names=["vectors"],
            dynamic_axes={"pixels": {0: "batch"}, "vectors": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(model, {hub.METADATA_KEY: str(extractor)})
    found = Session(model).run(pictures.numpy(), "vectors")
    if not np.allclose(found, expected, atol=1e-2 * expected.std()):
        raise ValueError("its ONNX does not give the same vectors as the model itself")
    with TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(model.SerializeToString())
        draft.replace(folder / hub.file_name(steps.size, own.size))


def _load(name: str) -> Pooled:
    """Neither a pickle nor the model's own code is ever run."""
    model, report = transformers.AutoModel.from_pretrained(
        name,
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation="eager",
        output_loading_info=True,
    )
    # A classifier's file has no pooler, and transformers makes up a random one.
    missing = [key for key in report["missing_keys"] if "num_batches_tracked" not in key]
    if any("pooler" not in key for key in missing):
        raise ValueError(f"its file lacks weights, such as {min(missing)}")
    return Pooled(getattr(model, "vision_model", model).float(), has_pooler=not missing).eval()


if __name__ == "__main__":
    name, folder, *sides = sys.argv[1:]
    try:
        export(name, Path(folder), (int(sides[0]), int(sides[1])) if sides else None)
    except Exception as error:
        print(" ".join(str(error).split()) or repr(error))
        sys.exit(1)
