"""`streamda fit`: a source model from labelled vectors or pictures."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streamda.adaptation.settings import Setting
from streamda.cli.options import argument, embedding, note_unused, option, output_option, reading
from streamda.cli.views.output import TERMINAL, console, headed
from streamda.files.outputs import check_outputs
from streamda.files.recording import Recording, Source, join
from streamda.files.table import listing
from streamda.pictures.endings import needs_a_backbone

if TYPE_CHECKING:
    from streamda.model.source import SourceModel
    from streamda.pictures.fitting import BackboneFit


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
    if cut := bool(theirs and theirs.takes_pictures and not extractor):
        options = _with_backbone(options, str(classifier))
    cameras = [Path(x) for x in unlabelled or () if x and needs_a_backbone(Path(x))]
    hints = replace(layout, decimal=None) if classifier else layout  # Its embeddings may need it.
    embedding.check_options([*files, *filter(Path.exists, cameras)], hints, options)

    can_train = all(map(needs_a_backbone, files)) and not (classifier or extractor)
    if train is None:
        chosen = options.backbone or options.size or options.pixels or options.whole
        train = can_train and bool(cameras or dask or not chosen)
    if train and not can_train:
        raise ValueError("--train needs pictures alone, without --classifier and --extractor")
    if not train:
        note_unused("training a backbone, and none is trained here", seed=seed, dask=dask)
    if not cameras:
        note_unused("training on --unlabelled pictures", setting=setting != "closed")
    trainer = _start_trainer(files, options, seed, dask, setting) if train else None

    frozen = trainer.frozen if trainer else None
    inputs = embedding.read_inputs(files, layout, options, None, extractor, cut, frozen)
    recordings = [_announce(each, needs_labels=not classifier) for each in inputs]
    cameras, markers = _split_unlabelled(unlabelled or [], cameras, recordings, train)
    source = join(recordings, markers or None, match_case, all_rows=bool(classifier))
    _show_classes(source, warn_of_typos=not classifier)

    columns = next((each.columns for each in recordings if each.columns), None)
    if classifier and not theirs:
        width = source.features.shape[1]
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
    else:
        headed("Accuracy", _accuracy(model, source))
    headed("Wrote", f"{output} ({output.stat().st_size / 1e6:.1f} MB)")


def _with_backbone(options: embedding.Embedding, classifier: str) -> embedding.Embedding:
    if options.backbone and Path(options.backbone).resolve() != Path(classifier).resolve():
        raise ValueError(f"{classifier} takes pictures and is its own backbone; drop --backbone")
    return replace(options, backbone=classifier)


def _start_trainer(
    files: list[Path], options: embedding.Embedding, seed: int, dask: str | None, setting: Setting
) -> "BackboneFit":
    from streamda.pictures.fitting import BackboneFit
    from streamda.pictures.training import Training, lower_priority

    lower_priority()
    embedding.show_downloads()
    how = Training(seed, dask, setting)
    return BackboneFit(options.choice(files), how, TERMINAL, options.rate, options.regions)


def _announce(recording: Recording, needs_labels: bool) -> Recording:
    """Say what was read, or refuse pictures that need labels and have none."""
    if needs_labels and needs_a_backbone(recording.path) and not recording.labelled:
        raise ValueError(
            f"{recording.path} has no labels; give a folder that holds a folder for each "
            "class, or put a video's labels beside it as NAME.labels.txt"
        )
    rows, width = recording.features.shape
    headed("Read", f"{recording.path}: {rows:,} rows of {width:,} values")
    headed("", recording.origin, *recording.notes)
    return recording


def _split_unlabelled(
    values: list[str], paths: list[Path], recordings: list[Recording], train: bool
) -> tuple[list[Path], list[str]]:
    """Split the values of --unlabelled into cameras' pictures, and labels that mean no label.

    `paths` are the values that name a folder or a video. One that is also a label means the label.
    """
    labels = {str(label) for recording in recordings for label in recording.labels}
    cameras = [path for path in paths if str(path) not in labels]
    markers = [value for value in values if not value or Path(value) not in cameras]
    if cameras and not train:
        raise ValueError(f"--unlabelled {cameras[0]} is for training, but no backbone is trained")
    if train and (strays := set(markers) - labels - {""}):
        raise ValueError(f"--unlabelled {min(strays)} is neither a folder, a video nor a label")
    return cameras, markers


def _show_classes(source: Source, warn_of_typos: bool) -> None:
    counts = Counter(label for label in source.labels if label is not None).most_common()
    if counts:
        headed("Classes", listing((f"{x} ({count:,})" for x, count in counts), 12), *source.notes)
    lonely = [label for label, count in counts if count == 1]
    if warn_of_typos and 0 < len(lonely) < len(counts):
        headed("", f"only one row, so perhaps a typing error: {listing(lonely)}")
    if len(sizes := Counter(source.groups)) > 1:
        headed("Groups", listing(f"{group} ({count:,})" for group, count in sizes.items()))


def _accuracy(model: "SourceModel", source: Source) -> str:
    classes = len(set(source.labels))
    if classes == len(source.labels):
        return "unknown, since a test needs a second picture of some class"
    how = "cross-validated" + (" on held-out groups" if len(set(source.groups)) > 1 else "")
    how = "in the test" if model.backbone else how
    return f"{model.accuracy:.1%} {how}, all classes counted alike (chance: {1 / classes:.1%})"
