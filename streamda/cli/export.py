"""`streamda export`: a stream's current model as a file for an edge device."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import say
from streamda.files.outputs import check_outputs


def export(
    client: connecting.Connected,
    id: Annotated[str, typer.Argument(metavar="ID", help="The stream's name.")],
    output: Annotated[Path, output_option("FILE", "NAME.onnx, or NAME.npz.")],
) -> None:
    """Write a stream's current model as ONNX, or as plain weight arrays."""
    suffix = output.suffix.lower()
    if suffix not in (".onnx", ".npz"):
        raise ValueError(f"{output}: end the name in .onnx, or in .npz for plain weight arrays")
    check_outputs({"stream's exported model": output})
    model = client.export(id, "onnx" if suffix == ".onnx" else "arrays")
    # A device may load the file at any moment, so it is swapped in whole.
    with TemporaryDirectory(dir=output.parent) as folder:
        Path(folder, "draft").write_bytes(model.content)
        Path(folder, "draft").replace(output)
    size = f"{len(model.content) / 1e3:,.0f} kB"
    say(f"Wrote {output} ({size}): version {model.model} of {id}, the {model.kind} model.")
