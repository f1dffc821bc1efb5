"""Which source models a start serves: the files that it is given, and the rollouts before it."""

from pathlib import Path

from msgspec.structs import replace

from streamda.adaptation.labels.feedback import takes_rows_of
from streamda.adaptation.settings import AdapterSettings
from streamda.daemon import logs
from streamda.daemon.plans import Plan, plans_for
from streamda.daemon.registry import Registry, Source
from streamda.daemon.storage.store import Store
from streamda.model.source import SourceModel


def open_registry(
    store: Store, files: dict[str, Path], settings: AdapterSettings
) -> tuple[Registry, bool]:
    """Also says whether a new file has taken an old one's place."""
    given = {name: SourceModel.load(path) for name, path in files.items()}

    def akin(plan: Plan, name: str) -> bool:
        old, new = store.load_model(plan.model), given[name]
        return bool(old and takes_rows_of(new, old) and set(old.classes) & set(new.classes))

    stored = store.load_plans()
    plans = plans_for({name: model.fingerprint for name, model in given.items()}, stored, akin)
    sources: dict[str, Source] = {}
    for plan in plans[: len(given)]:
        for fingerprint in plan.held:
            if fingerprint in sources:
                names = f"{sources[fingerprint].name} and {plan.name}"
                raise ValueError(f"the sources {names} have the same model; serve it once")
            model = store.load_model(fingerprint)
            if fingerprint == plan.file:
                if model is None:
                    store.save_model(fingerprint, files[plan.name].read_bytes())
                model = given[plan.name]
            if model is not None:
                sources[fingerprint] = Source(model, settings, plan.name)
            elif fingerprint in plan.needed:
                raise ValueError(
                    f"{store.folder} has lost the model {fingerprint[:16]}, which was rolled out "
                    f"to {plan.name}; start with that model's file"
                )
        if plan.model != plan.file:
            reason = f"a rollout chose another model than {files[plan.name]}, and that stands"
            logs.info("rollout kept", source=plan.name, model=plan.model[:16], reason=reason)
    unused = store.report_unused(sources)
    if not stored and len(plans) == 1:  # the models that 0.1.0 served from this folder
        plans = [replace(plans[0], history=(*unused, *plans[0].history))]
    if plans != stored:
        store.save_plans(plans)
    replaced = bool({plan.file for plan in plans} - {plan.file for plan in stored})
    return Registry({plan.name: plan for plan in plans if plan.served}, sources), replaced
