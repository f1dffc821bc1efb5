"""Made-up cameras whose rows resemble image features, and the messages that they send."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import count, cycle

import numpy as np

from harness.synthetic import World
from streamda import SourceModel
from streamda.adaptation.schedule import LONGEST_REST
from streamda.arrays import Matrix

CLASSES = 10
SOURCE_ROWS, CLASS_ROWS = 1024, 10  # at least, in all and on average for a class
WARM_ROWS = 4096  # by then a stream has settled
PERIOD_ROWS = LONGEST_REST  # so many more hold a fit
POOL_ROWS = WARM_ROWS + PERIOD_ROWS  # far more than a stream remembers, so going round is no repeat

Message = tuple[bytes, bytes]


@cache
def scenery(width: int, classes: int) -> tuple[SourceModel, Matrix]:
    """A source model, and the rows of a shifted camera whose classes come in runs of about 10."""
    world, rng = World(width, classes), np.random.default_rng(0)
    world.spreads = 2 / np.sqrt(np.arange(1, width + 1))
    model = SourceModel.fit(*world.draw(max(SOURCE_ROWS, CLASS_ROWS * classes), rng))
    offset = 0.5 * (world.means[0] - world.means[1])
    rows, labels = world.draw(POOL_ROWS, rng)
    in_runs = np.lexsort((labels, np.arange(POOL_ROWS) // 100))
    return model, (rows[in_runs] + offset).astype(np.float32)


def ages(streams: int) -> dict[str, int]:
    """The rows that each stream has behind it. They differ, so that a short run is typical."""
    return {
        f"camera-{number}": WARM_ROWS + number * PERIOD_ROWS // streams for number in range(streams)
    }


class Cameras:
    """Streams that take turns in a fixed random order, each going on where it left off."""

    def __init__(self, width: int, ages: dict[str, int], classes: int = CLASSES) -> None:
        self.width, self._pool = width, scenery(width, classes)[1]
        self._places, self._numbers = dict(ages), count()
        self._turns = cycle(np.random.default_rng(0).permutation(list(ages)).tolist())

    def messages(self, size: int) -> Iterator[Message]:
        """Predict requests with the fields that `Client` sends, made as cheaply as can be."""
        fields = {"v": 1, "op": "predict", "shape": [size, self.width], "dtype": "float32"}
        headers = {
            name: json.dumps(fields | {"stream": name, "client": "load"}).encode()[:-1]
            for name in self._places
        }
        for name in self._turns:
            start = self._places[name] if self._places[name] + size <= POOL_ROWS else 0
            self._places[name], number = start + size, next(self._numbers)
            header = b'%b, "id": %d, "seq": %d}' % (headers[name], number, number)
            yield header, self._pool[start : start + size].tobytes()
