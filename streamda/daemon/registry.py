"""The source models that a daemon holds. Each process has a copy, and each stream is of one."""

from collections.abc import Iterable, Iterator

from streamda.adaptation.outputs import source_predictor, stream_classes
from streamda.adaptation.settings import AdapterSettings
from streamda.inputs import spellings
from streamda.model.source import SourceModel


class Source:
    """A source model, as the daemon's settings have it served."""

    def __init__(self, model: SourceModel, settings: AdapterSettings) -> None:
        self.model, self.settings = model, settings
        self.fingerprint, self.width = model.fingerprint, model.width
        self.predictor = source_predictor(model, settings)  # for a stream that has learned nothing
        self.classes = stream_classes(model, settings)  # of a predictor's outputs
        self.meant = {None: None, **spellings(self.classes)}  # the class that a label means


class Registry:
    """Sources by their fingerprints."""

    def __init__(self, models: Iterable[SourceModel], settings: AdapterSettings) -> None:
        self._sources = {model.fingerprint: Source(model, settings) for model in models}

    def __getitem__(self, fingerprint: str) -> Source:
        return self._sources[fingerprint]

    def __iter__(self) -> Iterator[Source]:
        return iter(self._sources.values())

    @property
    def default(self) -> Source:
        """That of a new stream."""
        return next(iter(self))
