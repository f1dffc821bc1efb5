"""`streamda refit`: the next source model, from what the daemons' streams have seen."""

from pathlib import Path
from typing import Annotated

from streamda.cli.options import argument, connecting, embedding, note_unused, option, output_option
from streamda.cli.rollout import rollout
from streamda.cli.views.output import TERMINAL, say
from streamda.files.outputs import check_outputs


def refit(
    client: connecting.Connected,
    output: Annotated[Path, output_option("MODEL", "Where to write the model.")],
    folders: Annotated[
        list[Path] | None,
        argument("FOLDER", "The pictures that `fit` read, if they have moved since."),
    ] = None,
    pictures: Annotated[
        Path | None,
        option("--pictures DIR", "The cameras' crops, to train the backbone on.", exists=True),
    ] = None,
    backbone: embedding.Backbone = None,
    roll_out: Annotated[bool, option("--roll-out", "Roll it out if it proves better.")] = False,
    new_labels: Annotated[
        int, option("--new-labels N", "Do nothing unless N labels are newer than the file MODEL.")
    ] = 0,
    source: connecting.Source = None,
    setting: embedding.TrainingSetting = "closed",
    seed: embedding.Seed = 0,
    dask: embedding.Dask = None,
) -> None:
    """Fit the next source model to all cameras. With --pictures, train its backbone too."""
    from streamda.fleet.refit import FleetSample

    check_outputs({"source model": output})
    if not pictures:
        if folders or backbone:
            raise ValueError("training a backbone also needs the crops; add --pictures DIR")
        note_unused("training with --pictures", seed=seed, setting=setting != "closed")
    fleet = FleetSample(client, source, TERMINAL)
    written = output.stat().st_mtime if output.exists() else -1
    if new_labels and (given := fleet.labels_since(written)) < new_labels:
        say(f"Nothing to do: {given:,} label(s) are new since {output} was last written.")
        return
    if pictures:
        from streamda.fleet.backbone import refit_backbone  # which needs the `watch` extra
        from streamda.pictures.training import Training

        how = Training(seed, dask, setting)
        result = refit_backbone(fleet, pictures, folders or (), backbone, how)
    else:
        result = fleet.refit(dask)
    fleet.save(result, output)
    say("Before adaptation, with all classes counted alike:")
    for where, scores in (judgement := result.judgement).scores.items():
        say(f"  old {scores.old:6.1%}  new {scores.new:6.1%}  on {scores.rows:6,}: {where}")
    say(f"The new model is {judgement.verdict}: {judgement.reason}.")
    if result.model.pictures and not pictures:
        say("The backbone stays as it is. To train it, which gains far more, add --pictures.")
    say(f"Wrote {output}. It holds cameras' rows, so only you can read it.")
    if roll_out and judgement.verdict == "better":
        rollout(client, output, source=source)
    else:
        say("No daemon was changed.")
