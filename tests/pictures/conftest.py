from importlib.util import find_spec

import pytest

if not all(map(find_spec, ("av", "httpx2", "paho", "PIL", "tomlkit"))):
    collect_ignore_glob = ["*"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def backbone_path(tmp_path_factory):
    from harness.pictures import tiny_backbone

    return tiny_backbone(tmp_path_factory.mktemp("backbone") / "tiny.onnx")


@pytest.fixture
def backbone(backbone_path, own_cache):
    from streamda.pictures.backbone.loading import Choice, open_backbone

    return open_backbone(Choice(str(backbone_path)))
