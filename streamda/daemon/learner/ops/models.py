"""The ops that send out models, backbones and a refit's examples, or start a rollout."""

from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.rollouts import start_rollout
from streamda.daemon.learner.stream import Stream
from streamda.daemon.registry import Source
from streamda.model.source import SourceModel
from streamda.wire.messages import PART_BYTES, Refusal


def export(call: Call) -> Result:
    from streamda.dann.export import to_arrays, to_onnx  # Importing ONNX would slow every start.

    predictor, source = call.stream.predictor, call.stream.source
    if call.request.format == "onnx":
        origin = {"extractor": source.model.extractor, "source": source.fingerprint}
        file = to_onnx(predictor, source.class_list.of_output, stream=call.stream.name, **origin)
    else:
        try:
            file = to_arrays(predictor, source.class_list.of_output)
        except ValueError as error:
            raise Refusal("not_possible", str(error)) from None
    fields = {"model": predictor.version, "kind": predictor.kind}
    return Result(fields, b"" if call.request.have == sha256(file).hexdigest() else file)


def source(call: Call) -> Result:
    """Send the served model's file, with the changes that its classes have had."""
    served = call.fleet.registry.target(call.request.source)
    return Result({"changes": served.class_list.changes}, served.model.to_bytes())


def backbone(call: Call) -> Result:
    """Say which backbone a stream's rows must come from. Given an offset, send a part of it."""
    stream, offset = call.fleet.streams.get(name := call.names[0]), call.request.offset
    served = stream.source if stream else call.fleet.registry.target(call.request.source, name)
    file = served.model.backbone or b""
    fields = {"fingerprint": served.fingerprint, "extractor": served.extractor, "size": len(file)}
    return Result(fields, b"" if offset is None else file[offset : offset + PART_BYTES])


def examples(call: Call) -> Result:
    """Send a sample of the stream's labels and answers, for a refit."""
    stream, n = call.stream, min(call.request.n, MOST_EXAMPLES)
    model = call.fleet.registry.target(stream.source.name).model
    if stream.error:
        found = Examples.refused("an error has stopped its learning")
    else:
        found = stream.ask(lambda adapter: adapter.examples(model, n))
    fields = found._asdict()
    rows = fields.pop("rows")
    return Result(fields | {"shape": rows.shape}, rows.astype("<f4").tobytes())


def rollout(call: Call) -> Result:
    """Start to move streams to a model that is sent or held. A dry run only scores the model."""
    fleet, request, file = call.fleet, call.request, call.payload
    name = fleet.registry.plan(request.source).name
    new = _received(file, fleet, name) if file else fleet.registry.holding(request.fingerprint)
    new = fleet.registry.sources.get(new.fingerprint, new)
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
        classes = fleet.registry.target(name).classes, new.classes
        return Result(fields | {"scores": scores, "classes": classes})
    start_rollout(fleet, new, file, request.streams)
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
    except (ValueError, IndexError) as error:
        raise Refusal("bad_payload", f"the model was not taken: {error}") from None
    return source


def _scores(stream: Stream, new: Source) -> dict[str, int]:
    """Count the two source models' right answers, on the labels of classes that the new one has.

    Neither is adapted, since the adapted model has learned these very labels.
    """
    store = stream.ask(lambda adapter: adapter.store)
    rows = [row for row in store.view.standing if row.label in new.classes]
    truth, scores = np.array([row.label for row in rows], object), {"labels": len(rows)}
    for side, source in ("old", stream.source), ("new", new):
        outputs, _ = source.predictor.classify(store.values(rows))
        scores[side] = int((np.array(source.class_list.of_output, object)[outputs] == truth).sum())
    return scores
