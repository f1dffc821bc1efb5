"""The classes that people have added, renamed and merged.

A change edits no label and no model. Each keeps the name that it was made with, and a `ClassList`
gives the present name. So a model from before a change can serve again, and a merge can be undone.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamda.inputs import Label, spellings

UNKNOWN = "unknown"  # the open setting's answer for a row of no class
NAME_CHARACTERS = 100
_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,17}")


class ClassChange(NamedTuple):
    """`new` is a class. Unless `old` is None, the name `old` means that class from now on."""

    stamp: int  # orders the changes, as in a record
    old: Label | None
    new: Label
    numbered: bool = False  # whether the model's classes were integers


Changes = tuple[ClassChange, ...]


def merged(*copies: Iterable[ClassChange]) -> Changes:
    """Return the union of any copies, oldest first."""
    union = {change for changes in copies for change in changes}
    return tuple(sorted(union, key=lambda change: (change.stamp, repr(change))))


class ClassList:
    """The classes of a model with these `outputs`, after the changes.

    >>> classes = ClassList(["cat", "dog", "fox"], (ClassChange(1, "fox", "dog"),))
    >>> classes.of_output, classes.names
    (['cat', 'dog', 'dog'], ['cat', 'dog'])
    """

    def __init__(self, outputs: Sequence[Label], changes: Changes = ()) -> None:
        self.outputs, self.changes = outputs, changes
        self._numbered = any(change.numbered for change in changes)
        self._into: dict[Label, Label] = {}
        for _, old, new, _ in changes:
            if old is not None:  # `new` becomes the end of its chain, so no chain is a loop.
                self._into[self._typed(old)] = self._typed(new)
                self._into.pop(self._typed(new), None)
        self.of_output = list(map(self.present, outputs))
        self.outputs_of: dict[Label | None, list[int]] = {}  # several for a class that was merged
        for number, name in enumerate(self.of_output):
            self.outputs_of.setdefault(name, []).append(number)
        self.answers = list(dict.fromkeys(self.of_output))  # the classes that the model knows
        added = (self.present(change.new) for change in changes)
        self.names = list(dict.fromkeys([*self.answers, *added]))  # those that a label may have
        self.every_name = list(dict.fromkeys([*outputs, *self._into, *self.names]))
        self.meant = {x: self.present(name) for x, name in spellings(self.every_name).items()}

    def present(self, name: Label) -> Label:
        """Return the class that a label or a model's output of this name has now."""
        name = self._typed(name)
        while name in self._into:
            name = self._into[name]
        return name

    def for_model(self, name: Label) -> Label:
        """Return the present class as text, unless all classes are integers, as a model needs."""
        name = self.present(name)
        return name if all(isinstance(each, int) for each in self.names) else str(name)

    def numbers(self, names: Iterable[Label]) -> list[int]:
        """Return the place of each of these classes in `names`, or −1 if it is not listed."""
        places = {name: place for place, name in enumerate(self.names)}
        return [places.get(self.present(name), -1) for name in names]

    def renamed(self) -> list[tuple[Label, Label]]:
        """Return each earlier name of any class, with that class's present name."""
        return [(each, self.present(each)) for each in self._into]

    def earlier_names(self, name: Label) -> list[Label]:
        return [each for each in self._into if self.present(each) == name]

    def change(
        self, action: str, names: Sequence[Label], now: float, elsewhere: Iterable[Label] = ()
    ) -> Changes:
        """Return the changes with one more. "add" and "split" take one name, the others two.

        `elsewhere` holds the classes of other models and of stored labels. Raises ValueError, in
        a user's words, if the change makes no sense.
        """
        numbered = self._numbered or all(isinstance(name, int) for name in self.outputs)
        old: Label | None
        match action, names:
            case "add", [name]:
                old, new = None, checked_name(name)
                if str(new) in map(str, self.names):
                    return self.changes
                self._check_free(new)
            case "rename", [name, to]:
                old, new = self._existing(name), checked_name(to)
                self._check_free(new, apart_from=old)
                if (other := _find(new, {*elsewhere} - {*self.every_name})) is not None:
                    raise ValueError(
                        f"another model has a class {other!r}, whose labels are kept; choose "
                        "another name, or add that class and merge into it"
                    )
            case "merge", [name, into]:
                old, new = self._existing(name), self._existing(into)
                if old == new:
                    raise ValueError(f"{old!r} cannot be merged into itself; name another class")
                if len(self.names) <= 2:
                    raise ValueError("a classifier needs two classes, and a merge would leave one")
            case "split", [name]:
                if (old := _find(name, self._into)) is None:
                    raise ValueError(f"{name!r:.120} is not an earlier name of any class")
                new = old
            case _:
                raise ValueError("add and split take one name, and rename and merge take two")
        stamp = max([int(1e6 * now), *(change.stamp + 1 for change in self.changes)])
        return (*self.changes, ClassChange(stamp, old, new, numbered))

    def _typed(self, name: Label) -> Label:
        """Integers stay integers, even in a model that holds them as text beside a named class."""
        is_number = self._numbered and isinstance(name, str) and _WHOLE_NUMBER.fullmatch(name)
        return int(name) if is_number else name

    def _existing(self, name: Label) -> Label:
        if (found := _find(name, self.names)) is not None:
            return found
        if (earlier := _find(name, self._into)) is not None:
            raise ValueError(f"the class {earlier!r} is now called {self.present(earlier)!r}")
        raise ValueError(f"there is no class {name!r:.120}; the classes are {self.names!r:.400}")

    def _check_free(self, name: Label, apart_from: Label | None = None) -> None:
        """Old labels and models still use an earlier name, so it cannot go to another class."""
        for taken in (*self.names, *self._into):
            if _folded(taken) != _folded(name) or (owner := self.present(taken)) == apart_from:
                continue
            if taken == owner:
                raise ValueError(f"there is already a class {taken!r}; use it, or merge into it")
            raise ValueError(
                f"{taken!r} is an earlier name of {owner!r}; choose another name, or split it "
                "off again, with the labels that were given under it"
            )


def checked_name(name: Label) -> Label:
    """Return a new class's name without stray spaces, in the form in which people type it."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).split())
    if not 0 < len(text) <= NAME_CHARACTERS or "Cc" in map(unicodedata.category, text):
        raise ValueError(f"a class's name is plain text of 1 to {NAME_CHARACTERS} characters")
    if text == UNKNOWN:
        raise ValueError(f"{UNKNOWN!r} is the answer for a row of no class; choose another name")
    return text


def _find(name: Label, among: Iterable[Label]) -> Label | None:
    """Find a name, even if an integer is given as text, or text in another Unicode form."""
    wanted = unicodedata.normalize("NFC", str(name))
    return next((x for x in among if unicodedata.normalize("NFC", str(x)) == wanted), None)


def _folded(name: Label) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
