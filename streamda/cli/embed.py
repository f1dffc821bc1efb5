"""`streamda embed`: pictures or a video as a feature file."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from streamda.cli.options import argument, embedding, option, output_option
from streamda.cli.views.output import say
from streamda.files.outputs import check_outputs, private
from streamda.files.reader import Layout
from streamda.pictures.endings import needs_a_backbone


def embed(
    path: Annotated[Path, argument("FOLDER|VIDEO", "A folder for each class gives labels.")],
    output: Annotated[Path, output_option("OUT.npz", "Where to write the vectors.")],
    options: embedding.Options,
    labels: Annotated[
        str | None,
        option("--labels DEPTH|FILE", "How deep class folders lie, or a file of labels."),
    ] = None,
    model: Annotated[Path | None, option("--model FILE", "Use this model's backbone.")] = None,
) -> None:
    """Turn pictures or a video into vectors, in the order in which they were taken."""
    from streamda.model.source import SourceModel

    if path.exists() and not needs_a_backbone(path):
        raise ValueError(f"{path} is not a folder, and is not named as a picture or a video is")
    if output.suffix.lower() != ".npz":
        raise ValueError(f"{output}: embed writes a file whose name ends in .npz")
    check_outputs({"file from `streamda embed`": output})
    if model and (options.size or options.pixels or options.whole or options.range):
        raise ValueError("--model fixes the preprocessing; drop --size, --pixels, --whole, --range")
    embedding.check_options([path], layout := Layout(labels=labels), options)
    source = SourceModel.load(model) if model else None
    (read,) = embedding.read_inputs([path], layout, options, source)

    arrays: dict[str, Any] = {"features": read.features, "refs": read.refs}
    if read.labelled:
        arrays["labels"] = ["" if label is None else str(label) for label in read.labels]
    if read.groups:
        arrays["groups"] = read.groups
    with private(output).open("wb") as file:
        np.savez(file, extractor=str(read.extractor), **arrays)
    rows, width = read.features.shape
    say(read.origin, *read.notes, f"Wrote {output}: {rows:,} rows of {width:,} values")
