import json

import numpy as np
import pytest

from harness.synthetic import World
from streamda.daemon.storage import checkpoint as store_format
from streamda.daemon.storage.checkpoint import FORMAT
from tests.daemon.earlier_states import KEPT, facts, serving_a_copy


def fields(node, path=""):
    """The path of every field in a state."""
    if isinstance(node, dict):
        return {path}.union(*(fields(value, f"{path}/{key}") for key, value in node.items()))
    if isinstance(node, list):
        return {path}.union(*(fields(value, path) for value in node))
    return {path}


def layout(folder):
    return {name: fields(state) for name, state in map(store_format.read, folder.rglob("*.state"))}


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_the_state_of_every_format_opens_answers_as_it_did_and_goes_on_learning(format, tmp_path):
    kept = KEPT / f"format-{format}"
    expected = json.loads((kept / "expected.json").read_text())
    new_rows, _ = World(width=16, classes=3).draw(600, np.random.default_rng(1))
    with serving_a_copy(kept, tmp_path / "state") as client:
        assert facts(client) == expected["facts"]
        for stream in expected["facts"]:
            client.control(stream, "freeze")  # which also writes its checkpoint anew
        assert layout(tmp_path / "state") == layout(kept), (
            "a checkpoint's fields have changed: add an upgrade, as docs/code.md says"
        )
        for stream, confidence in expected["confidence"].items():
            answer = client.predict(stream, expected["rows"])
            np.testing.assert_allclose(answer.confidence, confidence, atol=1e-4)
            client.control(stream, "resume")
            client.predict(stream, new_rows)
        client.sync()
        for stream, record in client.status()["streams"].items():
            assert record["error"] is None
            assert record["rows_learned"] > expected["facts"][stream]["rows_learned"]
