"""`streamda fit`: a source model from labelled vectors or pictures."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import embedding, output_option, reading
from streamda.cli.views.output import console, plain
from streamda.files.outputs import check_outputs
from streamda.files.recording import join
from streamda.files.table import listing
from streamda.pictures.endings import needs_a_backbone


def fit(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE|FOLDER...", help="Labelled vectors or pictures, by camera."),
    ],
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    options: embedding.Options,
    layout: reading.Options,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column that says which camera a row is from."),
    ] = None,
    extractor: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What made the vectors. The daemon refuses another's."),
    ] = None,
    classifier: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the answers of your own classifier, in ONNX."),
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        reading.option("--unlabelled", "TEXT", "A label that means no label. Repeatable."),
    ] = None,
    match_case: Annotated[
        bool | None,
        reading.option("--match-case/--ignore-case", None, "Whether a and A are two classes."),
    ] = None,
) -> None:
    """Fit the source model on labelled vectors, or on a folder of pictures for each class."""
    from streamda.model.classifier import read_classifier
    from streamda.model.source import SourceModel

    check_outputs({"source model": output}, inputs=files)
    layout = replace(layout, groups=groups)
    names = [name.strip() for name in layout.classes.split(",")] if layout.classes else None
    theirs = read_classifier(classifier)._replace(names=names) if classifier else None
    cut = bool(theirs and theirs.takes_pictures and not extractor)
    backbone = options.backbone
    if cut and backbone and Path(backbone).resolve() != Path(str(classifier)).resolve():
        raise ValueError(f"{classifier} takes pictures and is its own backbone; drop --backbone")
    options = replace(options, backbone=str(classifier)) if cut else options
    recordings = []
    for recording in embedding.read_inputs(files, layout, options, extractor=extractor, cut=cut):
        if needs_a_backbone(recording.path) and not recording.labelled:
            raise ValueError(
                f"{recording.path} has no labels; give a folder that holds a folder for each "
                "class, or put a video's labels beside it as NAME.labels.txt"
            )
        rows, width = recording.features.shape
        _say("Read", f"{recording.path}: {rows:,} rows of {width:,} values")
        _say("", recording.origin, *recording.notes)
        recordings.append(recording)
    source = join(recordings, unlabelled, match_case)
    counts = Counter(source.labels).most_common()
    _say("Classes", listing((f"{label} ({count:,})" for label, count in counts), 12), *source.notes)
    if lonely := [label for label, count in counts if count == 1]:
        _say("", f"only one row, so perhaps a typing error: {listing(lonely)}")
    if len(sizes := Counter(source.groups)) > 1:
        _say("Groups", listing(f"{group} ({count:,})" for group, count in sizes.items()))

    try:
        with console.status("Fitting"):
            model = SourceModel.fit(
                source.features,
                source.labels,
                groups=source.groups,
                classifier=theirs,
                extractor=recordings[-1].extractor,
                columns=next((each.columns for each in recordings if each.columns), None),
            )
    except ValueError as error:
        raise ValueError(f"{listing(files)}: {error}") from None
    model.save(output)
    how = "cross-validated" + (" on held-out groups" if len(sizes) > 1 else "")
    how = f"as {classifier} answers these rows" if classifier else how
    chance = f"chance: {1 / len(counts):.1%}"
    _say("Accuracy", f"{model.accuracy:.1%} {how}, all classes counted alike ({chance})")
    _say("Wrote", f"{output} ({output.stat().st_size / 1e6:.1f} MB)")


def _say(heading: str, *lines: str) -> None:
    for line in lines:
        console.print(plain(f"{heading:<9}", "bold"), plain(line), soft_wrap=True)
        heading = ""
