"""One stream: predicts its rows, learns from them, and says what it is doing."""

from collections.abc import Mapping

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from streamda.adaptation.examples import Examples
from streamda.adaptation.labels.records import LabelledRows, LabelResult, ReviewItem
from streamda.adaptation.labels.review import Scene, offers
from streamda.adaptation.memory.blocks import Blocks
from streamda.adaptation.memory.rows import Rows
from streamda.adaptation.pipeline import Pipeline
from streamda.adaptation.state import ScorecardState
from streamda.arrays import Matrix
from streamda.inputs import Label, as_labels, as_refs
from streamda.model.source import SourceModel


class Adapter(Pipeline):
    """Keeps a source model accurate on one stream. Keywords are those of `AdapterSettings`.

    It has no threads, files or clock, and cuts rows into blocks by count: the same rows in the
    same order give the same state, however they were batched. Memory is O(width), under 1 MB at
    width 768, and so is the time for a row.

    >>> model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], ["free", "free", "busy", "busy"])
    >>> adapter = Adapter(model)
    >>> adapter.predict([[7, 1]]).tolist()
    ['busy']
    >>> adapter.partial_fit([[7, 1]]).status().held_back
    'waiting for the first 16 distinct rows'
    """

    def review(self, n: int, *, keep: bool = True) -> list[ReviewItem]:
        """Up to n rows that are worth a label. They are kept, and offered again, until answered.

        Without `keep` nothing changes, so that a fleet can compare its streams' offers first.
        """
        store, served = self._feedback.store, self._versions.current
        n, queue = min(max(n, 0), self._parameters.labels.unanswered), store.queue()
        if n > len(queue):
            choice = self._parameters.choice
            new = offers(n - len(queue), self._scene(), store, self.model, served, choice)
            queue += new
            if keep:
                store.offer(new)
                self._memory.release(np.array([each.digest for each in new]))
        answers = served.classify(self._feedback.values(queue[:n]))
        return [
            ReviewItem(row.ref, self.classes[number], confidence, row.worth)
            for row, number, confidence in zip(queue[:n], *answers, strict=True)
        ]

    def label(self, answers: Mapping[str, Label | None]) -> LabelResult:
        """Label rows by their refs, and refit. None withdraws a label, or skips an offered row."""
        answers = dict(answers)  # a pandas Series has no `values()`
        refs = (ref or "" for ref in as_refs(list(answers), len(answers)))
        plain = dict(zip(refs, as_labels(list(answers.values()), len(answers)), strict=True))
        return self._told(self._feedback.label(plain, self._scene().rows, self._versions.current))

    def teach(
        self, rows: ArrayLike, labels: ArrayLike, refs: ArrayLike | None = None
    ) -> LabelResult:
        """Learn from labelled rows that are not traffic, and refit."""
        table = self.model.checked(rows)
        taught = Rows.sent(table, [ref or "" for ref in as_refs(refs, len(table))])
        names = as_labels(labels, len(table))
        return self._told(self._feedback.teach(taught, names, self._versions.current))

    def _told(self, result: LabelResult) -> LabelResult:
        rows, before = self._scene().rows.values, self._versions.current
        if result.accepted:
            self._relabel()
        old, new = (each.logits(rows).argmax(1) for each in (before, self._versions.current))
        return structs.replace(result, changed=int(np.sum(old != new)) / max(len(rows), 1))

    def labelled(self) -> LabelledRows:
        """Every label that the stream holds, with its raw row and its ref."""
        return self._feedback.labelled()

    def refs(self) -> list[str]:
        """Every ref that can still take a label."""
        kept = (each.ref for each in self._feedback.store.all())
        return list(dict.fromkeys(filter(None, [*kept, *self._scene().rows.refs])))

    def sample(self, n: int) -> Matrix:
        """Up to n raw rows without labels, drawn at random from across the present scene."""
        rows = Rows.joined([self._memory.older(), self._memory.latest()])
        rows = rows[~np.isin(rows.digests, list(self._feedback.store.labelled))]
        return self.model.restore_units(rows.values[np.argsort(rows.digests)[: max(n, 0)]])

    def examples(self, model: SourceModel, n: int) -> Examples:
        """For a refit of this model: up to n rows with a label, and as many with an answer."""
        if not takes_rows_of(model, self.model):
            return Examples.refused("its rows are another extractor's")
        if self._feed.feed != "ok":
            return Examples.refused(f"its feed is {self._feed.feed}")
        served, kept = self._versions.current, self._feedback.store.labelled.values()
        return Examples.of(self.model, served, kept, self.sample(n), n, self.status().health)

    def carried_to(self, model: SourceModel) -> "Adapter":
        """A new adapter for another source model, refitted to what this one has seen and been told.

        This one stays as it is.
        """
        new = Adapter(model, self.settings, parameters=self._parameters)
        reason = "a new source model took over, and none of the rows: they are another extractor's"
        if takes_rows_of(model, self.model):
            new._relearn(self)
            reason = f"a new source model took over the rows and labels; {new._versions.reason}"
        stays_on_source = self._versions.frozen and not self._versions.adapted
        refitted = new._versions.current if new._versions.adapted and not stays_on_source else None
        new._counts = structs.replace(self._counts, scene=self._counts.scene + 1)
        new._feedback.scorecard.labelled_rows = self._feedback.scorecard.labelled_rows
        new._versions = self._versions.carried_to(new._unadapted)
        new._serve("control", reason, refitted)
        new._versions.frozen = self._versions.frozen
        return new

    def _relearn(self, old: "Adapter") -> None:
        """Take the old memory's blocks as if they came now, with one refresh, at the last."""
        self._start_feedback(old._feedback.store.state(), ScorecardState())
        older, blocks = old._raw(old._memory.older()), old._memory.blocks()
        self._memory.take_older(
            older.valued(self.model.standardise(older.values)), old._memory.passed
        )
        self._refresher.catch_up(old._refresher, [len(each) for each in blocks])
        for block in blocks:
            self._take(old._raw(block))
        if self._feedback.store.labelled:
            self._relabel()
        self._blocks = Blocks(self.model, self._parameters.blocks, old._blocks.state())

    def _raw(self, rows: Rows) -> Rows:
        return rows.valued(self.model.restore_units(rows.values))

    def _scene(self) -> Scene:
        older, latest = self._raw(self._memory.older()), self._raw(self._memory.latest())
        rows = Rows.joined([older, latest, self._blocks.waiting()])
        weights = np.ones(len(rows))
        weights[: len(older)] = self._memory.passed / max(len(older), 1)
        return Scene(rows, weights)


def takes_rows_of(new: SourceModel, old: SourceModel) -> bool:
    """Whether nothing shows that two models' rows come from different extractors."""
    marks = (new.extractor, old.extractor), (new.columns, old.columns)
    return new.width == old.width and all(None in pair or pair[0] == pair[1] for pair in marks)
