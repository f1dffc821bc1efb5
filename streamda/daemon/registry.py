"""The source models that a daemon holds. The learner changes them, and the server gets a copy."""

from typing import Any

import numpy as np

from streamda.adaptation.labels.view import vector_kind
from streamda.adaptation.outputs import source_predictor, stream_classes
from streamda.adaptation.settings import AdapterSettings
from streamda.daemon.plans import Plan
from streamda.model.source import SourceModel
from streamda.records.classes import Changes, ClassList
from streamda.wire.messages import Refusal, Request


class Source:
    """A source model, as the daemon's settings have it served. A rollout keeps the `name`."""

    def __init__(
        self, model: SourceModel, settings: AdapterSettings, name: str = "", changes: Changes = ()
    ) -> None:
        self.model, self.settings, self.name = model, settings, name
        self.fingerprint, self.width = model.fingerprint, model.width
        self.extractor, self.columns, self.kind = model.extractor, model.columns, vector_kind(model)
        self.has_backbone = model.backbone is not None
        self.predictor = source_predictor(model, settings)  # for a stream that has learned nothing
        self.is_open = settings.setting == "open"  # so that its last class is "unknown"
        self.follow(changes)

    def follow(self, changes: Changes) -> None:
        """Name the model's outputs as these changes of its classes have them."""
        listed = self.class_list = ClassList(stream_classes(self.model, self.settings), changes)
        self.classes = listed.answers
        self.meant = {None: None, **listed.meant}  # the class that a label means
        self.merging = None  # adds up the probabilities of outputs that are now one class
        if len(listed.answers) < len(listed.of_output):
            places = list(map(listed.answers.index, listed.of_output))
            self.merging = np.eye(len(listed.answers), dtype=np.float32)[places]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model out of the server's copy, since its megabytes would hold up replies."""
        return {name: value for name, value in vars(self).items() if name != "model"}


class Registry:
    """The source models, and each source's plan of which model its streams should be on."""

    def __init__(self, plans: dict[str, Plan], sources: dict[str, Source]) -> None:
        self.plans, self.sources = plans, sources  # by name, and by fingerprint

    def plan(self, name: str | None) -> Plan:
        """Return the plan of the named source, or without a name that of the only source."""
        if name is None and len(self.plans) == 1:
            (name,) = self.plans
        if name not in self.plans:
            problem = "name a source" if name is None else f"there is no source called {name!r}"
            raise Refusal("bad_source", f"{problem}; this daemon serves {', '.join(self.plans)}")
        return self.plans[name]

    def target(self, name: str | None, stream: str | None = None) -> Source:
        """Return the model that a stream of this source should be on."""
        plan = self.plan(name)
        return self.sources[plan.exceptions.get(stream or "", plan.model)]

    def for_new_stream(self, request: Request) -> Source:
        """Return the model of the source that a request names, or the only one for its rows."""
        if request.source is None and request.shape:
            suited = [
                source
                for source in (self.target(name, request.stream) for name in self.plans)
                if source.width == request.shape[1]
                and (request.extractor or source.extractor)
                == (source.extractor or request.extractor)
            ]
            if len(suited) == 1:
                return suited[0]
        return self.target(request.source, request.stream)

    def holding(self, fingerprint: str | None) -> Source:
        """Return the model with this fingerprint, or raise a Refusal if it is not held."""
        if fingerprint not in self.sources:
            raise Refusal(
                "bad_source",
                f"this daemon does not hold the model {fingerprint!s:.16}; roll its file out there",
            )
        return self.sources[fingerprint]

    def hello(self) -> dict[str, list[str]]:
        """Return each source's short fingerprints, with that of its present model last."""
        return {
            name: [each[:16] for each in sorted(plan.history, key=plan.model.__eq__)]
            for name, plan in self.plans.items()
        }
