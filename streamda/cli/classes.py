"""`streamda classes`: list, add, rename and merge a source's classes."""

from typing import Annotated, Literal

from streamda.cli.options import argument, connecting
from streamda.cli.views.output import say, table

Action = Literal["add", "rename", "merge", "split"]


def classes(
    client: connecting.Connected,
    action: Annotated[
        Action | None,
        argument("ACTION", "One of those above. Without one, the classes are listed."),
    ] = None,
    names: Annotated[list[str] | None, argument("NAME", "The classes' names.")] = None,
    source: connecting.Source = None,
) -> None:
    """List, add, rename or merge classes. Every label is kept.

    \b
    add NAME        let labels have this class, which the next refit learns
    rename OLD NEW  answers and labels have the new name at once
    merge OLD INTO  answers and labels of OLD become those of INTO
    split OLD       undo a merge: OLD is a class again, with its earlier labels
    """
    found = client.change_classes(action, names or [], source) if action else client.classes(source)
    rows = [
        {"class": x.name, "labels": f"{x.labels:,}", "in the model": "yes" if x.in_model else "no"}
        | {"earlier names": ", ".join(map(str, x.earlier_names))}
        for x in found
    ]
    say(*table(rows))
    if not all(each.in_model for each in found):
        say("To teach the model an added class, label some of its rows and run `streamda refit`.")
