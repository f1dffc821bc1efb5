"""`streamda fit`: a source model from labelled vectors or pictures."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from streamda.cli.options import argument, embedding, option, output_option, reading
from streamda.cli.views.output import TERMINAL, console, headed
from streamda.files.outputs import check_outputs
from streamda.files.recording import join
from streamda.files.table import listing
from streamda.pictures.endings import needs_a_backbone


def fit(
    files: Annotated[list[Path], argument("FILE|FOLDER...", "Each camera's vectors or pictures.")],
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    options: embedding.Options,
    layout: reading.Options,
    groups: Annotated[str | None, option("--groups COLUMN", "The cameras' column.")] = None,
    extractor: Annotated[str | None, option("--extractor NAME", "What made the vectors.")] = None,
    classifier: Annotated[
        Path | None, option("--classifier FILE", "Your own classifier: ONNX, or class embeddings.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        option(
            "--unlabelled FOLDER...|TEXT",
            "Cameras' pictures to train on too, or a label that marks unlabelled rows.",
        ),
    ] = None,
    match_case: Annotated[
        bool | None, reading.hint("--match-case/--ignore-case", "Whether a and A are two classes.")
    ] = None,
    train: Annotated[
        bool | None, option("--train/--no-train", "Whether to train the pictures' backbone.")
    ] = None,
    setting: embedding.TrainingSetting = "closed",
    seed: embedding.Seed = 0,
    dask: embedding.Dask = None,
) -> None:
    """Fit the source model on labelled vectors, or on a folder of pictures for each class."""
    from streamda.cli import own_classifier
    from streamda.model.source import SourceModel

    check_outputs({"source model": output}, inputs=files)
    layout = replace(layout, groups=groups)
    theirs = own_classifier.read_onnx(classifier, layout)
    cut = bool(theirs and theirs.takes_pictures and not extractor)
    backbone = options.backbone
    if cut and backbone and Path(backbone).resolve() != Path(str(classifier)).resolve():
        raise ValueError(f"{classifier} takes pictures and is its own backbone; drop --backbone")
    options = replace(options, backbone=str(classifier)) if cut else options
    can_train = all(map(needs_a_backbone, files)) and not (classifier or extractor)
    cameras = [Path(x) for x in unlabelled or () if x and needs_a_backbone(Path(x))]
    if train is None:
        chosen = options.backbone or options.size or options.pixels or options.whole
        train = can_train and bool(cameras or dask or not chosen)
    if train and not can_train:
        raise ValueError("--train needs pictures alone, without --classifier and --extractor")
    trainer = None
    if train:
        from streamda.pictures.fitting import BackboneFit
        from streamda.pictures.training import Training, lower_priority

        lower_priority()
        embedding.show_downloads()
        job = Training(seed, dask, setting)
        trainer = BackboneFit(options.choice(files), job, TERMINAL, options.rate, options.regions)
    recordings, frozen = [], trainer.frozen if trainer else None
    for recording in embedding.read_inputs(files, layout, options, None, extractor, cut, frozen):
        if needs_a_backbone(recording.path) and not (recording.labelled or classifier):
            raise ValueError(
                f"{recording.path} has no labels; give a folder that holds a folder for each "
                "class, or put a video's labels beside it as NAME.labels.txt"
            )
        rows, width = recording.features.shape
        headed("Read", f"{recording.path}: {rows:,} rows of {width:,} values")
        headed("", recording.origin, *recording.notes)
        recordings.append(recording)
    labels = {str(label) for recording in recordings for label in recording.labels}
    cameras = [path for path in cameras if str(path) not in labels]
    unlabelled = [x for x in unlabelled or () if Path(x) not in cameras or not x] or None
    if cameras and not train:
        raise ValueError(f"--unlabelled {cameras[0]} is for training, but no backbone is trained")
    if train and (strays := set(unlabelled or ()) - labels - {""}):
        raise ValueError(f"--unlabelled {min(strays)} is neither a folder, a video nor a label")
    source = join(recordings, unlabelled, match_case, all_rows=bool(classifier))
    counts = Counter(label for label in source.labels if label is not None).most_common()
    if counts:
        headed("Classes", listing((f"{x} ({count:,})" for x, count in counts), 12), *source.notes)
    lonely = [label for label, count in counts if count == 1]
    if not classifier and 0 < len(lonely) < len(counts):
        headed("", f"only one row, so perhaps a typing error: {listing(lonely)}")
    if len(sizes := Counter(source.groups)) > 1:
        headed("Groups", listing(f"{group} ({count:,})" for group, count in sizes.items()))

    columns = next((each.columns for each in recordings if each.columns), None)
    if classifier and not theirs:
        theirs = own_classifier.read_embeddings(classifier, layout, width, columns)
    try:
        with console.status("Fitting"):
            model = SourceModel.fit(
                source.features,
                source.labels,
                groups=source.groups,
                classifier=theirs,
                extractor=recordings[-1].extractor,
                columns=columns,
                one_each=all(each.refs for each in recordings) and bool(recordings[-1].extractor),
            )
    except ValueError as error:
        raise ValueError(f"{listing(files)}: {error}") from None
    if trainer:
        model = trainer.better_model(model, recordings, source, layout, cameras)
    model.save(output)
    if classifier:
        own_classifier.report(model, source)
    elif counts[0][1] == 1:
        headed("Accuracy", "unknown, since a test needs a second picture of some class")
    else:
        how = "cross-validated" + (" on held-out groups" if len(sizes) > 1 else "")
        how = "in the test" if model.backbone else how
        chance = f"chance: {1 / len(counts):.1%}"
        headed("Accuracy", f"{model.accuracy:.1%} {how}, all classes counted alike ({chance})")
    headed("Wrote", f"{output} ({output.stat().st_size / 1e6:.1f} MB)")
