"""`streamda fit`: a source model from a file of labelled vectors."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import reading
from streamda.cli.views.output import console, plain


def fit(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Labelled vectors: .npz, .npy, .mat, .csv, .jsonl or .parquet."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
    ],
    extractor: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What made the vectors. The daemon then refuses another's."
        ),
    ] = None,
    features: reading.Features = None,
    labels: reading.Labels = None,
    ignore: reading.Ignore = None,
    classes: reading.Classes = None,
    decimal: reading.DecimalMark = None,
) -> None:
    """Fit the source model on labelled feature vectors."""
    import numpy as np

    from streamda.files.layout import Layout
    from streamda.files.outputs import check_outputs
    from streamda.files.recording import read_recording
    from streamda.files.table import listing
    from streamda.model.source import SourceModel

    recording = read_recording(file, Layout(features, labels, ignore, classes, decimal))
    check_outputs([output], inputs=[file, recording.labels_file])

    rows, width = recording.features.shape
    _say("Read", f"{file}: {rows:,} rows of {width:,} values")
    for note in (recording.origin, *recording.notes):
        _say("", note)
    if not recording.labelled:
        raise ValueError(
            f"{file} has no labels that fit could find; name their column or their file with "
            "--labels (a column by its number, if there is no header)"
        )
    # −1 is scikit-learn's "no label", except as one of only two classes.
    missing = {None, -1} if len(set(recording.labels) - {None}) > 2 else {None}
    known = [row for row, label in enumerate(recording.labels) if label not in missing]
    if len(known) < rows:
        _say("", f"left out rows whose label is empty or -1: {rows - len(known):,}")
    answers = [recording.labels[row] for row in known]
    counts = Counter(answers).most_common()
    _say("Classes", listing((f"{label} ({count:,})" for label, count in counts), 12))
    if lonely := [label for label, count in counts if count == 1]:
        _say("", f"only one row, so perhaps a typing error: {listing(lonely)}")

    try:
        with console.status("Fitting"):
            model = SourceModel.fit(
                recording.features[known] if len(known) < rows else recording.features,
                np.array(answers, dtype=object),
                extractor=extractor,
                columns=recording.columns,
            )
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    model.save(output)
    _say(
        "Accuracy",
        f"{model.accuracy:.1%} cross-validated, all classes counted alike "
        f"(chance: {1 / len(counts):.1%})",
    )
    _say("Wrote", f"{output} ({output.stat().st_size / 1e6:.1f} MB)")


def _say(heading: str, text: str) -> None:
    console.print(plain(f"{heading:<9}", "bold"), plain(text), soft_wrap=True)
