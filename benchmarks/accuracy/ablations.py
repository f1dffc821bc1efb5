"""streamda with one part taken out: a name, and the keyword arguments of `Adapter`.

Each name is also a method of the benchmark, and `--ablations` adds them all.
"""

from math import inf
from typing import Any

from streamda.adaptation.alignment.aligner import AlignerParameters
from streamda.adaptation.guard.guard import GuardParameters
from streamda.adaptation.guard.verdict import VerdictParameters
from streamda.adaptation.parameters import Parameters
from streamda.model.transfer.fit import FitParameters, OffsetParameters
from streamda.model.transfer.neighbours import NeighbourParameters


def _fit(**changes: Any) -> dict[str, Any]:
    return {"parameters": Parameters(aligner=AlignerParameters(fit=FitParameters(**changes)))}


def _guard(**changes: Any) -> dict[str, Any]:
    return {"parameters": Parameters(guard=GuardParameters(verdict=VerdictParameters(**changes)))}


ABLATIONS = {
    "no-basis": _fit(use_basis=False),
    "no-offset": _fit(offset=OffsetParameters(rows=inf)),
    "no-vote": _fit(opinion_share=0.0),
    "no-neighbours": _fit(neighbours=NeighbourParameters(share=0.0)),
    "no-guard": _guard(enabled=False),
    "no-rehearsal": _guard(telling=1e9),
    "no-backing": _guard(backing=1e9, varied=1e-9),
}
