import json

import numpy as np
import pytest

from harness.synthetic import World
from streamda.daemon.storage.checkpoint import FORMAT, read
from tests.daemon.earlier_states import KEPT, facts, labels, serving_a_copy
from tests.daemon.requests import record


def test_a_state_of_every_earlier_format_is_kept():
    assert all((KEPT / f"format-{format}").is_dir() for format in range(1, FORMAT))


@pytest.mark.parametrize("kept", sorted(KEPT.glob("format-*")), ids=lambda kept: kept.name)
def test_the_state_of_every_format_opens_answers_as_it_did_and_goes_on_learning(kept, tmp_path):
    expected = json.loads((kept / "expected.json").read_text())
    new_rows, _ = World(width=16, classes=3).draw(600, np.random.default_rng(1))
    with serving_a_copy(kept, tmp_path / "state") as client:
        assert facts(client) == expected["facts"]
        assert {read(path)[0] for path in tmp_path.rglob("*.state")} == set(expected["facts"])
        for stream, counts in expected.get("counts", {}).items():
            assert counts.items() <= client.status()["streams"][stream].items()
            assert labels(client)[stream] == expected["labels"][stream]
        for stream, confidence in expected["confidence"].items():
            client.control(stream, "freeze")
            answer = client.predict(stream, expected["rows"])
            np.testing.assert_allclose(answer.confidence, confidence, atol=1e-4)
            client.control(stream, "resume")
            client.predict(stream, new_rows)
            status = record(client, stream)
            assert status["error"] is None
            assert status["rows_learned"] > expected["facts"][stream]["rows_learned"]
