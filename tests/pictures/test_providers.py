import numpy as np
import pytest

from streamda.model import graphs
from streamda.pictures.backbone.loading import Choice, open_backbone


@pytest.fixture
def pixels(rng):
    return list(rng.integers(256, size=(5, 16, 16, 3), dtype=np.uint8))


@pytest.fixture
def faults(monkeypatch):
    """Pretends that CUDA is installed. Its answers pass through the functions in this list."""
    faults = []

    class Session(graphs.Session):
        def __init__(self, model, provider="CPU"):
            super().__init__(model)
            self.faults = faults if provider == "CUDA" else []

        def run(self, batch, output):
            found = super().run(batch, output)
            return self.faults[0](found) if self.faults else found

    monkeypatch.setattr(graphs, "Session", Session)
    monkeypatch.setattr(graphs, "providers", lambda: ["Tensorrt", "CUDA", "CPU"])
    return faults


def out_of_memory(found):
    raise ValueError("out of\nmemory")


@pytest.mark.parametrize(
    ("fault", "cause"), [(out_of_memory, "out of memory"), (lambda x: x * np.nan, "not finite")]
)
def test_the_cpu_takes_over_from_a_provider_that_fails_later(
    backbone, backbone_path, faults, pixels, caplog, fault, cause
):
    fast = open_backbone(Choice(str(backbone_path)))
    assert (fast.provider, fast.provider_failure) == ("CUDA", None)
    faults.append(fault)

    assert np.array_equal(fast.embed(pixels), backbone.embed(pixels))

    assert fast.provider == "CPU" and fast.provider_failure.startswith("CUDA failed")
    assert cause in fast.provider_failure and caplog.text.count(cause) == 1


def test_a_provider_with_other_answers_than_the_cpus_is_not_used(backbone_path, faults):
    faults.append(np.negative)
    assert "differ from the CPU's" in open_backbone(Choice(str(backbone_path))).provider_failure


def test_the_variable_chooses_the_provider(backbone_path, faults, monkeypatch):
    monkeypatch.setenv("STREAMDA_PROVIDER", "cpu")
    assert open_backbone(Choice(str(backbone_path))).provider == "CPU"
    monkeypatch.setenv("STREAMDA_PROVIDER", "OpenVINOExecutionProvider")
    failure = open_backbone(Choice(str(backbone_path))).provider_failure
    assert failure == "OpenVINO failed: this onnxruntime has only Tensorrt, CUDA, CPU"


@pytest.mark.skipif("CUDA" in graphs.providers(), reason="needs an onnxruntime without CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnxruntimes_own_silent_fallback_is_noticed(backbone_path, monkeypatch):
    monkeypatch.setattr(graphs, "providers", lambda: ["CUDA", "CPU"])
    backbone = open_backbone(Choice(str(backbone_path)))
    assert backbone.provider == "CPU" and "cannot start it" in backbone.provider_failure
