"""Lists a source's classes, changes them, and takes the changes that other daemons hold."""

import time
from collections import Counter
from typing import Any

from msgspec.structs import replace

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.call import Call, Result
from streamda.records.classes import Changes, ClassChange, ClassList, checked_name, merged
from streamda.wire.messages import Refusal

MOST_CHANGES = 1024


def classes(call: Call) -> Result:
    """List a source's classes, after any change. A labeller may only add a class."""
    request, registry = call.request, call.fleet.registry
    plan = registry.plan(request.source)
    if call.role == "labeller" and request.action not in (None, "add"):
        raise Refusal("forbidden", "a labeller's key may add a class, but not change one")
    outputs = registry.target(plan.name).model.classes.tolist()
    held = [x for each in registry.sources.values() if each.name == plan.name for x in each.classes]
    streams = (
        x for x in map(call.fleet.streams.get, call.names) if x and x.source.name == plan.name
    )
    labels: list[Any] = [row.label for stream in streams for row in stream.record.standing()]
    given = [ClassChange(*each) for each in request.changes or ()]
    try:
        if call.role == "labeller":
            given = [x for x in given if x.old is None and checked_name(x.new) == x.new]
        changes = merged(plan.class_changes, given)
        if request.action:
            listed = ClassList(outputs, changes)
            changes = listed.change(request.action, request.names or (), time.time(), held + labels)
    except ValueError as error:
        raise Refusal("not_possible", str(error)) from None
    take_changes(call.fleet, plan.name, changes)

    listed = ClassList(outputs, changes)
    counts = Counter(map(listed.present, labels))
    rows = [(x, counts[x], x in listed.answers, listed.earlier_names(x)) for x in listed.names]
    return Result({"classes": rows, "changes": changes})


def take_changes(fleet: Fleet, name: str, changes: Changes) -> None:
    """Save the changes that are new here, and have the source's models and streams follow them."""
    plan = fleet.registry.plans[name]
    if (changes := merged(plan.class_changes, changes)) == plan.class_changes:
        return
    if len(changes) > MOST_CHANGES:
        raise Refusal("not_possible", f"a source's classes can change {MOST_CHANGES:,} times")
    fleet.save_plan(replace(plan, class_changes=changes))
    for source in fleet.registry.sources.values():
        if source.name == name:
            source.follow(changes)
    for stream in fleet.streams.values():
        if stream.source.name == name:
            stream.record.class_changes = changes
            stream.change(lambda _: None)  # This publishes a status with the new names.
    logs.info("classes changed", source=name)
