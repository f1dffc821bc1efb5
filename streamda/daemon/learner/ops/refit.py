"""What a refit starts from. It runs elsewhere, so that no camera waits for it."""

from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command


def source(fleet: Fleet, command: Command) -> Result:
    return Result({}, fleet.registry.target(command.request.source).model.to_bytes())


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
