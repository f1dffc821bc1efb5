"""`streamda replay`: what adaptation would have done on recorded streams."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamda.adaptation.settings import Setting
from streamda.cli.options import reading
from streamda.cli.views.output import errors, plain

if TYPE_CHECKING:
    from streamda.files.layout import Layout
    from streamda.model.source import SourceModel
    from streamda.replay.playback import PlaybackSettings
    from streamda.replay.recordings import Replay

TUNE_EVERY = 500


def replay(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The source model, from `streamda fit`.")
    ],
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Feature files, one for each stream.")
    ],
    setting: Annotated[
        Setting | None,
        typer.Option(
            help="Streams hold the source's classes, some of them, or others too.",
            show_default="closed",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="STREAMDA_CONFIG", help="Adapt with a daemon's TOML settings."
        ),
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Also fine-tune. Needs torch.")] = False,
    tune_every: Annotated[
        int | None,
        typer.Option(
            metavar="ROWS",
            min=1,
            help="Rows between tunings. Implies --tune.",
            show_default=str(TUNE_EVERY),
        ),
    ] = None,
    feedback: reading.Feedback = 0.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every row's answers.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with plots over time.")
    ] = None,
    features: reading.Features = None,
    labels: reading.Labels = None,
    ignore: reading.Ignore = None,
    classes: reading.Classes = None,
    decimal: reading.DecimalMark = None,
) -> None:
    """Play recordings through adaptation, and compare it with the frozen model."""
    import json

    import msgspec

    from streamda.cli.views.replay import print_notes, print_table
    from streamda.daemon.settings import read_settings
    from streamda.files.layout import Layout
    from streamda.model.source import SourceModel
    from streamda.replay.playback import PlaybackSettings
    from streamda.replay.predictions import write_predictions
    from streamda.replay.summary import summarise

    every = tune_every or (TUNE_EVERY if tune else None)
    # A daemon that only observes would show no gain, and the gain is what a replay is for.
    daemon = read_settings(config, {"setting": setting, "observe_only": False})
    settings = PlaybackSettings(daemon.adaptation(), daemon.tuning(), every)
    layout = Layout(features, labels, ignore, classes, decimal)
    source = SourceModel.load(model)
    replays = _play_all(source, model, files, layout, settings, feedback, [predictions, report])
    summary = summarise(replays)

    print_notes(summary)
    if as_json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        print_table(summary, tuned=every is not None)
    if predictions:
        write_predictions(predictions, replays)
    if report:
        from streamda.replay.report import write_report

        write_report(report, replays, summary, _describe(source, model, settings, feedback))
    for path in filter(None, (predictions, report)):
        errors.print(plain(f"Wrote {path}"), soft_wrap=True)


def _play_all(
    source: "SourceModel",
    model: Path,
    files: list[Path],
    layout: "Layout",
    settings: "PlaybackSettings",
    feedback: float,
    outputs: list[Path | None],
) -> list["Replay"]:
    """One file at a time, so that only one is in memory."""
    from functools import partial

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
    from threadpoolctl import threadpool_limits

    from streamda.files.outputs import check_outputs
    from streamda.files.recording import read_recording
    from streamda.replay.recordings import replay_recording

    for file in files:
        file.open("rb").close()  # a misspelt last file should not cost the whole run
    stems = Counter(file.stem for file in files)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    replays = []
    # One thread, as in the daemon: the blocks are too small to gain from more.
    with progress, threadpool_limits(1):
        for number, file in enumerate(files, 1):
            name = file.stem if stems[file.stem] == 1 else str(file)
            task = progress.add_task(f"{number}/{len(files)} {plain(name)}", total=None)
            recording = read_recording(file, layout, width=source.width, columns=source.columns)
            if layout.labels and recording.labels_file and len(files) > 1:
                raise ValueError(
                    f"{layout.labels} cannot label {len(files)} recordings; put the labels of "
                    f"each beside it, as in {file.with_suffix('.labels.txt')}"
                )
            check_outputs(outputs, inputs=[model, *files, recording.labels_file])
            progress.update(task, total=len(recording.features))
            advance = partial(progress.advance, task)
            replays.append(
                replay_recording(
                    source, recording, settings, name=name, feedback=feedback, advance=advance
                )
            )
            progress.remove_task(task)
    return replays


def _describe(
    source: "SourceModel", model: Path, settings: "PlaybackSettings", feedback: float
) -> str:
    labels = "Labels were used for scoring only"
    if feedback:
        labels = f"{100 * feedback:g}% of the labels were fed back after scoring"
    tuning = f"tuned every {settings.tune_every:,} rows" if settings.tune_every else "no tuning"
    return (
        f"Source model {model.name}: {len(source.classes):,} classes, {source.width:,} values a "
        f"row, fitted on {source.rows:,} rows. {settings.adapter.setting.capitalize()} setting, "
        f"{tuning}. {labels}."
    )
