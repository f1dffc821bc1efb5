"""The calls of a client that list, add, rename and merge a source's classes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from streamda.client.operating import Operating
from streamda.client.records import ClassInfo
from streamda.client.session import new_request
from streamda.wire.messages import Label


class Classes(Operating):
    """Each call returns the classes as they are afterwards, and no call edits a label."""

    def classes(self, source: str | None = None) -> list[ClassInfo]:
        """Every class that a label may have. A daemon that has missed a change gets it now."""
        headers = self._class_lists(source).values()
        labels = Counter[Label]()
        for header in headers:
            labels.update({name: count for name, count, *_ in header["classes"]})
        newest = max(headers, key=lambda header: len(header["changes"]))
        return [ClassInfo(name, labels[name], *rest) for name, _, *rest in newest["classes"]]

    def add_class(self, name: Label, source: str | None = None) -> list[ClassInfo]:
        """Let labels have this class. The next refit learns it from them."""
        return self.change_classes("add", [name], source)

    def rename_class(self, old: Label, new: Label, source: str | None = None) -> list[ClassInfo]:
        """Give a class another name, which answers and labels have at once."""
        return self.change_classes("rename", [old, new], source)

    def merge_classes(self, old: Label, into: Label, source: str | None = None) -> list[ClassInfo]:
        """Make the answers and labels of one class those of another."""
        return self.change_classes("merge", [old, into], source)

    def split_class(self, name: Label, source: str | None = None) -> list[ClassInfo]:
        """Undo a merge: an earlier name is a class again, with the labels given under that name."""
        return self.change_classes("split", [name], source)

    def change_classes(
        self, action: str, names: Sequence[Label], source: str | None = None
    ) -> list[ClassInfo]:
        """Make one of the four changes. Those that alter answers need every daemon to be up."""
        headers = self._class_lists(source)
        if action != "add" and (absent := [x for x in self.endpoints if x not in headers]):
            raise TimeoutError(f"nothing was done, since {', '.join(absent)} did not answer")
        fields = {"source": source or self.source, "action": action, "names": names}
        self.ask(next(iter(headers)), "classes", None, b"", **fields)
        return self.classes(source)

    def _class_lists(self, source: str | None) -> dict[str, dict[str, Any]]:
        """The reply of each daemon that answers, once it has been given the others' changes."""

        def ask_all(changes: Any) -> dict[str, dict[str, Any]]:
            request = new_request("classes", None, source=source or self.source, changes=changes)
            return {at: x.accepted().header for at, x in self._failover.ask_all(request).items()}

        headers = ask_all(None)
        self._failover.sources.check()  # Daemons of unrelated models must not share changes.
        union = {tuple(change) for header in headers.values() for change in header["changes"]}
        agree = all(len(header["changes"]) == len(union) for header in headers.values())
        return headers if agree else ask_all(list(union))
