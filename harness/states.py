"""A state folder of many warmed-up streams, at the cost of one."""

from collections import Counter
from contextlib import closing

from streamda.adaptation.settings import AdapterSettings
from streamda.daemon.counters import Counters
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Batch
from streamda.daemon.registry import Source
from streamda.daemon.storage.store import Store


def lone_stream(model, name="", verdicts=None):
    """The learner's side of a stream, without a daemon around it."""
    source, counts = Source(model, AdapterSettings()), Counters(1).stream(0)
    verdicts = Counter() if verdicts is None else verdicts
    stream = Stream(name, source, counts, verdicts, lambda _: None)
    stream.load_record([])
    return stream


def feed(stream, batch, cameras=1):
    """Give a stream rows as the learner does, which holds those of an unfinished block."""
    stream.hold(batch, cameras)
    while stream.is_due:
        stream.learn_block()


def seed_state(folder, model, rows, ages):
    """Save each name in `ages` as having learned that many of the float32 rows, in rising order.

    Returns the status of the last.
    """
    stream, seen = lone_stream(model), 0
    with closing(Store(folder)) as store:
        if list(store.load_streams([model.fingerprint])):
            raise ValueError(f"{folder} holds streams already")
        store.save_model(model.fingerprint, model.to_bytes())
        for name, age in ages.items():
            stream.hold(Batch(name, rows[seen:age].tobytes(), None, {}, first=seen), len(ages))
            store.save(model.fingerprint, name, stream.state())
            seen = age
    return stream.status
