import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import SourceModel
from tests.pictures.conftest import *  # noqa: F403


@pytest.fixture(scope="session")
def daemon_model(backbone_path, tmp_path_factory):
    from harness.pictures import picture
    from streamda.pictures.backbone.loading import Choice, open_backbone

    folder, rng = tmp_path_factory.mktemp("daemon"), np.random.default_rng(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMDA_CACHE", str(folder))
        backbone = open_backbone(Choice(str(backbone_path)))
    labels = ["busy", "free"] * 40
    rows = backbone.embed([backbone.resize(picture(label, rng)) for label in labels])
    SourceModel.fit(rows, labels, extractor=str(backbone.extractor)).save(folder / "model.sda")
    return folder / "model.sda"


@pytest.fixture(scope="module")
def daemon(daemon_model):
    with running_daemon(daemon_model) as running:
        yield running


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Cameras of the same name in other tests must not have left their frame sizes and views."""
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path_factory.mktemp("cache")))
