"""`streamda replay`: what adaptation would have done on recorded streams."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from threadpoolctl import threadpool_limits

from streamda.adaptation.settings import Setting
from streamda.cli.options import argument, embedding, option, reading
from streamda.cli.serve import Config
from streamda.cli.views.output import console, counting, errors, say, table
from streamda.daemon.settings import read_settings
from streamda.files.outputs import check_outputs
from streamda.files.table import listing
from streamda.pictures.endings import stream_name

TUNE_EVERY = 500


def replay(
    model: Annotated[Path, argument("MODEL", "The source model, from `streamda fit`.")],
    files: Annotated[list[Path], argument("FILE|FOLDER...", "Each stream's vectors or pictures.")],
    layout: reading.Options,
    setting: Annotated[Setting | None, option("--setting", embedding.SETTING_HELP)] = None,
    method: Annotated[str | None, option("--method NAME", "Use learned, sa or offset.")] = None,
    config: Config = None,
    tune: Annotated[bool, option("--tune", f"Tune every {TUNE_EVERY} rows; needs torch.")] = False,
    tune_every: Annotated[
        int | None, option("--tune-every ROWS", "Rows between tunings.", min=1)
    ] = None,
    feedback: reading.Feedback = 0.0,
    review: Annotated[
        int | None, option("--review N", "Show what N chosen labels a stream would gain.", min=1)
    ] = None,
    refit: Annotated[bool, option("--refit", "Score a refit on the other streams.")] = False,
    as_json: Annotated[bool, option("--json", "Print JSON in place of the tables.")] = False,
    predictions: Annotated[Path | None, option("--predictions CSV", "Write every answer.")] = None,
    report: Annotated[Path | None, option("--report HTML", "Write a page with plots.")] = None,
    backbone: embedding.Backbone = None,
    rate: embedding.Rate = None,
    regions: embedding.Regions = None,
) -> None:
    """Play recordings through adaptation, and compare it with the source model.

    The daemon's settings apply, from its variables or its TOML file.
    """
    from streamda.model.source import SourceModel
    from streamda.refitting.pool import quota
    from streamda.replay.playback import PlaybackSettings
    from streamda.replay.recordings import Replay, leave_out_in_turn, replay_recording
    from streamda.replay.report import write_predictions, write_report
    from streamda.replay.summary import describe, summarise

    if refit and len(files) < 2:
        raise ValueError("--refit leaves each stream out in turn, so it needs two or more")
    every = tune_every or (TUNE_EVERY if tune else None)
    # A daemon that only observes would show no gain, and the gain is what a replay is for.
    daemon = read_settings(config, {"setting": setting, "method": method, "observe_only": False})
    settings = PlaybackSettings(daemon.adaptation(), daemon.tuning(), every)
    source = SourceModel.load(model)
    outputs = {"file of predictions": predictions, "replay report": report}
    check_outputs(outputs, inputs=[model, *files, Path(layout.labels or model)])

    names = Counter(map(stream_name, files))
    options = embedding.Embedding(backbone, rate=rate, regions=regions)
    embedding.check_options(files, layout, options)
    replays: list[Replay] = []
    kept = quota(len(files) - 1) if refit else 0
    # One file in memory at a time, and one thread, as in the daemon: blocks are too small for more.
    with threadpool_limits(1):
        for read in embedding.read_inputs(files, layout, options, source):
            name = stream_name(read.path) if names[stream_name(read.path)] == 1 else str(read.path)
            title = f"{len(replays) + 1}/{len(files)} {name}"
            with counting(title, len(read.features) * (2 if review else 1)) as advance:
                replays.append(
                    replay_recording(source, read, settings, name, feedback, advance, review, kept)
                )
        if refit:
            again = embedding.read_inputs(files, layout, options, source)
            with counting("Refitting", sum(len(each.truth) for each in replays)) as advance:
                leave_out_in_turn(source, replays, again, settings, feedback, advance)
    summary = summarise(replays)

    streams_by_note = defaultdict(list)
    for stream in summary["streams"]:
        for note in stream["notes"]:
            streams_by_note[note].append(stream["name"])
    for note, streams in streams_by_note.items():
        say(f"{listing(streams, 4)}: {note}", to=errors, style="dim")
    if as_json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        _print_tables(summary, tuned=every is not None)
    if predictions:
        write_predictions(predictions, replays)
    if report:
        setup = describe(model.name, source, settings, feedback, summary)
        write_report(report, replays, summary, setup)
    say(*(f"Wrote {path}" for path in outputs.values() if path), to=errors)


def _print_tables(summary: dict[str, Any], tuned: bool) -> None:
    from streamda.replay.summary import cells, labelled_basis, least_accurate, tables

    streams, worst = summary["streams"], least_accurate(summary)
    shown = ["rows", *(["source", "adapted", "gain"] if worst else []), "health", "agree"]
    shown += ["TDAS", "drift", "alarms", *(["promoted"] if tuned else []), "serving"]
    rows = [{"stream": x["name"]} | {key: cells(x)[key] for key in shown} for x in streams]
    say(*table(rows, spare=("TDAS", "rows", "drift", "agree") if console.is_terminal else ()))
    for heading, rows in tables(summary):
        say("", heading, *table(rows))
    if worst is None:
        say("Without labels there is no accuracy. Agreement is with the source model.")
    elif len(streams) > 1:
        means = "source {frozen_accuracy:.1%}, adapted {adapted_accuracy:.1%}".format_map(summary)
        gain = f"gain {100 * summary['gain']:+z.1f} points"
        say("", f"Mean of {labelled_basis(summary)}: {means}, {gain}.")
        say(f"Least accurate: {worst['name']}, at {worst['adapted_accuracy']:.1%}.")
