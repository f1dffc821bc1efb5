"""The ops that hand out what a refit starts from, and that take the model for a rollout."""

from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Command
from streamda.daemon.registry import Source
from streamda.model.source import SourceModel
from streamda.wire.messages import PART_BYTES, Refusal


def source(fleet: Fleet, command: Command) -> Result:
    """The served model's file, with the changes that its classes have had."""
    served = fleet.registry.target(command.request.source)
    return Result({"changes": served.class_list.changes}, served.model.to_bytes())


def backbone(fleet: Fleet, command: Command) -> Result:
    """Says which backbone a stream's rows must come from. With an offset, it sends part of it."""
    name, offset = command.names[0], command.request.offset
    stream = fleet.streams.get(name)
    served = stream.source if stream else fleet.registry.target(command.request.source, name)
    file = served.model.backbone or b""
    fields = {"fingerprint": served.fingerprint, "extractor": served.extractor, "size": len(file)}
    return Result(fields, b"" if offset is None else file[offset : offset + PART_BYTES])


def examples(fleet: Fleet, command: Command) -> Result:
    """A sample of the stream's labels and answers, for a refit."""
    stream = fleet.named(command.names[0])
    model = fleet.registry.target(stream.source.name).model
    if stream.error:
        found = Examples.refused("an error has stopped its learning")
    else:
        n = min(command.request.n, MOST_EXAMPLES)
        found = stream.ask(lambda adapter: adapter.examples(model, n))
    fields = found._asdict()
    rows = fields.pop("rows")
    return Result(fields | {"shape": rows.shape}, rows.astype("<f4").tobytes())


def rollout(fleet: Fleet, command: Command) -> Result:
    """Start to move streams to a model that is sent or held. A dry run only scores the model."""
    request, registry = command.request, fleet.registry
    name = registry.plan(request.source).name
    file = b"".join(part.payload for part in fleet.parts.gather(command))
    if request.more:
        return Result({})
    new = _received(file, fleet, name) if file else registry.holding(request.fingerprint)
    new = registry.sources.get(new.fingerprint, new)
    if new.name != name:
        raise Refusal("not_possible", f"that model belongs to the source {new.name!r}")

    chosen = set(fleet.streams if request.streams is None else request.streams)
    streams = [
        stream
        for stream in fleet.streams.values()
        if stream.name in chosen and stream.source.name == name and stream.source is not new
    ]
    heirs = [stream for stream in streams if new.kind.matches(stream.source.kind)]
    fields = {"streams": len(streams), "without_rows": len(streams) - len(heirs)}
    if request.dry_run:
        scores = {each.name: _scores(each, new) for each in heirs if each.status.labels}
        classes = registry.target(name).classes, new.classes
        return Result(fields | {"scores": scores, "classes": classes})
    try:
        fleet.rollouts.start(new, file, request.streams, fleet.streams.values())
    except OSError as error:
        raise Refusal("not_possible", f"the rollout cannot be saved: {error}") from None
    logs.info("rollout started", source=name, model=new.fingerprint[:16], streams=len(streams))
    return Result(fields)


def _received(file: bytes, fleet: Fleet, name: str) -> Source:
    """Load a model and try it on its own rows, since a checksum cannot show that it works."""
    changes = fleet.registry.plans[name].class_changes
    try:
        with NamedTemporaryFile(dir=fleet.settings.state, suffix=".partial") as draft:
            draft.write(file)
            draft.flush()
            model = SourceModel.load(Path(draft.name))
        source = Source(model, fleet.settings.adaptation(), name, changes)
        if not np.isfinite(model.logits(model.sample)).all():
            raise ValueError("its weights are not finite")
        Adapter(model, source.settings).partial_fit(model.restore_units(model.sample[:64]))
    except (ValueError, IndexError, OSError) as error:
        raise Refusal("bad_payload", f"the model was not taken: {error}") from None
    return source


def _scores(stream: Stream, new: Source) -> dict[str, int]:
    """Right answers of the two source models, on the labels of classes that the new one has.

    Neither is adapted, since the adapted model has learned these very labels.
    """
    rows, labels, _ = stream.ask(lambda adapter: adapter.labelled(set_aside=False))
    sources = {"old": stream.source, "new": new}
    shared = np.array([label in new.classes for label in labels], bool)
    truth, scores = np.array(labels, object)[shared], {"labels": int(shared.sum())}
    for side, source in sources.items():
        outputs, _ = source.predictor.classify(rows[shared])
        scores[side] = int((np.array(source.class_list.of_output, object)[outputs] == truth).sum())
    return scores
