"""The methods that a user can name in the setting `method`."""

from streamda.adaptation.methods.learned import LearnedAlignment
from streamda.adaptation.methods.method import Method
from streamda.adaptation.methods.offset import OffsetRemoval
from streamda.adaptation.methods.published import PublishedAlignment

METHODS: dict[str, Method] = {
    "learned": LearnedAlignment(),
    "sa": PublishedAlignment(),
    "offset": OffsetRemoval(),
}
