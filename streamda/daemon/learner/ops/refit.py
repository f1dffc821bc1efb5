"""Hands out what a refit starts from, and the backbone that cameras run."""

from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command
from streamda.wire.messages import PART_BYTES


def source(fleet: Fleet, command: Command) -> Result:
    return Result({}, fleet.registry.target(command.request.source).model.to_bytes())


def backbone(fleet: Fleet, command: Command) -> Result:
    """Says which backbone a stream's rows must come from. With an offset, it sends part of it."""
    name, offset = command.names[0], command.request.offset
    stream = fleet.streams.get(name)
    served = stream.source if stream else fleet.registry.target(command.request.source, name)
    file = served.model.backbone or b""
    fields = {"fingerprint": served.fingerprint, "extractor": served.extractor, "size": len(file)}
    return Result(fields, b"" if offset is None else file[offset : offset + PART_BYTES])


def examples(fleet: Fleet, command: Command) -> Result:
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
