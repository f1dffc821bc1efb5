"""`streamda refit`: the next source model, from what the daemons' streams have seen."""

from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting, embedding, output_option
from streamda.cli.rollout import Pictures, rollout
from streamda.cli.views.output import TERMINAL, say
from streamda.files.outputs import check_outputs


def refit(
    client: connecting.Connected,
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER...]", help="The source pictures, if they have moved."),
    ] = None,
    pictures: Pictures = None,
    backbone: embedding.Backbone = None,
    roll_out: Annotated[
        bool, typer.Option("--roll-out", help="Roll the model out if labels prove it better.")
    ] = False,
    new_labels: Annotated[
        int, typer.Option(metavar="N", help="Stop unless N labels are newer than MODEL's file.")
    ] = 0,
    source: connecting.Source = None,
    setting: embedding.TrainingSetting = "closed",
    seed: Annotated[int, typer.Option(min=0, help="Of the backbone's training.")] = 0,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask scheduler's cluster.")
    ] = None,
) -> None:
    """Fit the next source model to all cameras. With --pictures, train its backbone too."""
    from streamda.fleet.refit import BackboneTraining, FleetRefit

    check_outputs({"source model": output})
    if (folders or backbone) and not pictures:
        raise ValueError("training a backbone also needs the cameras' crops; add --pictures DIR")
    fleet, written = FleetRefit(client, source), output.stat().st_mtime if output.exists() else -1
    if new_labels and (given := fleet.labels_since(written)) < new_labels:
        say(f"Nothing to do: {given:,} label(s) are new since {output} was last written.")
        return
    options = folders or (), backbone, setting, seed
    training = BackboneTraining(pictures, *options) if pictures else None
    model, judgement, *_, notes = fleet.run(TERMINAL, training, dask)
    model.save(output)
    say(*notes, "Before adaptation, with all classes counted alike:")
    for where, scores in judgement.comparisons.items():
        say(f"  old {scores.old:6.1%}  new {scores.new:6.1%}  on {scores.rows:6,}: {where}")
    say(f"The new model is {judgement.verdict}: {judgement.reason}.")
    if model.pictures and not pictures:
        say("The backbone stays as it is. To train it, which gains far more, add --pictures.")
    say(f"Wrote {output}. It holds cameras' rows, so only you can read it.")
    if roll_out and judgement.verdict == "better":
        rollout(client, output, source=fleet.source, pictures=pictures)
    else:
        say("No daemon was changed.")
