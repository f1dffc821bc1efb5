"""Lists a source's classes, changes them, and takes the changes that other daemons hold."""

import time
from collections import Counter

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command
from streamda.records.classes import (
    MOST_CHANGES,
    Changes,
    ClassChange,
    ClassList,
    checked_name,
    merged,
)
from streamda.wire.messages import Refusal


def classes(fleet: Fleet, command: Command) -> Result:
    """A labeller may add a class. Every other change alters answers, and is an operator's."""
    request, is_labeller = command.request, command.role == "labeller"
    name = fleet.registry.plan(request.source).name
    if is_labeller and request.action not in (None, "add"):
        raise Refusal("forbidden", "a labeller's key may add a class, but not change one")
    outputs = fleet.registry.target(name).model.classes.tolist()
    held = [
        x for each in fleet.registry.sources.values() if each.name == name for x in each.classes
    ]
    streams = (x for x in map(fleet.streams.get, command.names) if x and x.source.name == name)
    labels = [label for stream in streams for label in stream.record.standing_labels()]
    given = [ClassChange(*each) for each in request.changes or ()]
    try:
        if is_labeller:
            given = [x for x in given if x.old is None and checked_name(x.new) == x.new]
        changes = merged(fleet.registry.plans[name].class_changes, given)
        if request.action:
            listed = ClassList(outputs, changes)
            changes = listed.change(request.action, request.names or (), time.time(), held + labels)
    except ValueError as error:
        raise Refusal("not_possible", str(error)) from None
    take_changes(fleet, name, changes)

    listed = ClassList(outputs, changes)
    counts = Counter(map(listed.present, labels))
    rows = [(x, counts[x], x in listed.answers, listed.earlier_names(x)) for x in listed.names]
    return Result({"classes": rows, "changes": changes})


def take_changes(fleet: Fleet, source: str, changes: Changes) -> None:
    """Save the changes that are new here, and have every stream of the source follow them."""
    held = fleet.registry.plans[source].class_changes
    if (changes := merged(held, changes)) == held:
        return
    if len(changes) > MOST_CHANGES:
        raise Refusal("not_possible", f"a source's classes can change {MOST_CHANGES:,} times")
    try:
        fleet.rollouts.change_classes(source, changes)
    except OSError as error:
        raise Refusal("not_possible", f"the classes cannot be saved: {error}") from None
    for stream in fleet.streams.values():
        stream.follow_classes()
    logs.info("classes changed", source=source)
