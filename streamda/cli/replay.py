"""`streamda replay`: what adaptation would have done on recorded streams."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from streamda.adaptation.settings import Setting
from streamda.cli.options import embedding, reading
from streamda.cli.views.output import counting, errors, say
from streamda.daemon.settings import read_settings
from streamda.files.outputs import check_outputs
from streamda.pictures.endings import stream_name

TUNE_EVERY = 500


def replay(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The source model, from `streamda fit`.")
    ],
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE|FOLDER...", help="A stream's vectors, pictures or video."),
    ],
    layout: reading.Options,
    setting: Annotated[
        Setting | None,
        typer.Option(
            help="Streams hold the source's classes, some of them, or others too.",
            show_default="closed",
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="How to adapt: learned, sa or offset.", show_default="learned"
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
    review: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show what N chosen labels a stream would gain."),
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Show what a refit on the other streams would gain.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every row's answers.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with plots over time.")
    ] = None,
    backbone: embedding.Backbone = None,
    rate: embedding.Rate = None,
    regions: embedding.Regions = None,
) -> None:
    """Play recordings through adaptation, and compare it with the source model."""
    from streamda.cli.views import replay as view
    from streamda.model.source import SourceModel
    from streamda.refitting.pool import quota
    from streamda.replay.playback import PlaybackSettings
    from streamda.replay.predictions import write_predictions
    from streamda.replay.recordings import Replay, replay_recording
    from streamda.replay.report import write_report
    from streamda.replay.summary import describe, summarise

    if refit and len(files) < 2:
        raise ValueError("--refit leaves each stream out in turn, so it needs two or more")
    every = tune_every or (TUNE_EVERY if tune else None)
    # A daemon that only observes would show no gain, and the gain is what a replay is for.
    daemon = read_settings(config, {"setting": setting, "method": method, "observe_only": False})
    settings = PlaybackSettings(daemon.adaptation(), daemon.tuning(), every)
    source = SourceModel.load(model)
    outputs = {"file of predictions": predictions, "replay report": report}
    check_outputs(
        outputs, inputs=[model, *files, *([Path(layout.labels)] if layout.labels else [])]
    )

    names = Counter(map(stream_name, files))
    options = embedding.Embedding(backbone, rate=rate, regions=regions)
    replays: list[Replay] = []
    kept = quota(len(files) - 1) if refit else 0
    # One file in memory at a time, and one thread, as in the daemon: blocks are too small for more.
    with threadpool_limits(1):
        for recording in embedding.read_inputs(files, layout, options, source):
            name = stream_name(recording.path)
            name = name if names[name] == 1 else str(recording.path)
            title = f"{len(replays) + 1}/{len(files)} {name}"
            with counting(title, len(recording.features) * (2 if review else 1)) as advance:
                replays.append(
                    replay_recording(
                        source, recording, settings, name, feedback, advance, review, kept
                    )
                )
        if refit:
            from streamda.replay.left_out import leave_out_in_turn  # which loads scikit-learn

            again = embedding.read_inputs(files, layout, options, source)
            with counting("Refitting", sum(len(each.truth) for each in replays)) as advance:
                replays = [*leave_out_in_turn(source, replays, again, settings, feedback, advance)]
    summary = summarise(replays)

    view.print_summary(summary, as_json=as_json, tuned=every is not None)
    if predictions:
        write_predictions(predictions, replays)
    if report:
        setup = describe(model.name, source, settings, feedback, summary)
        write_report(report, replays, summary, setup)
    say(*(f"Wrote {path}" for path in outputs.values() if path), to=errors)
