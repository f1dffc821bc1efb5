"""A backbone and its preprocessing, spelled out as a source model's `extractor`.

The daemon, exports and feature files all carry that text and refuse another's. Since it can be read
back, a source model also says how to embed more pictures for it.
"""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from streamda.pictures.backbone.preprocessing import Preprocessing, read_size
from streamda.pictures.raw import read_range

FILE = "file"  # in place of a name on Hugging Face, since a file's own name may change
TRAINED = "trained"  # the name of a backbone that a source model carries
METADATA_KEY = "streamda.extractor"  # under which streamda's own ONNX files hold this text

_SPELLING = re.compile(
    r"(?P<name>\S+)@(?P<digest>[0-9a-f]{12})(?P<cut> cut)? (?P<size>\d+x\d+) "
    r"(?P<fit>stretch|crop)=(?P<centre>[01](\.\d+)?) (?P<resample>\w+) (?P<pixels>\S+)"
    r"(?P<rounded> rounded)?( range=(?P<range>\S+))?"
)


@dataclass(frozen=True)
class Extractor:
    """Such as `facebook/dinov2-small@ae1e99fcefd5 112x112 stretch=1 bicubic imagenet`."""

    name: str
    digest: str  # of the weights
    cut: bool  # whether its last linear layer is left out
    preprocessing: Preprocessing

    def __str__(self) -> str:
        steps = self.preprocessing
        range = " range={:.7g},{:.7g}".format(*steps.range) if steps.range else ""
        return (
            f"{self.name}@{self.digest}{' cut' * self.cut} {steps.size[0]}x{steps.size[1]} "
            f"{'stretch' if steps.stretch else 'crop'}={steps.centre:g} {steps.resample} "
            f"{steps.pixels}{' rounded' * steps.rounded}{range}"
        )

    @classmethod
    def of_trained(cls, graph: bytes, preprocessing: Preprocessing) -> Self:
        return cls(TRAINED, hashlib.sha256(graph).hexdigest()[:12], False, preprocessing)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read the text back. Return None for the name of a user's own extractor."""
        if not (found := _SPELLING.fullmatch(text)):
            return None
        steps = Preprocessing(
            read_size(found["size"]),
            found["pixels"],
            found["fit"] == "stretch",
            float(found["centre"]),
            found["resample"],
            bool(found["rounded"]),
            read_range(found["range"]) if found["range"] else None,
        )
        return cls(found["name"], found["digest"], bool(found["cut"]), steps)
