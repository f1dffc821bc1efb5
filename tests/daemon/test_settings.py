import inspect
import os
from pathlib import Path

import pytest

from streamda.cli.options import expand_groups
from streamda.cli.serve import serve
from streamda.daemon.settings import Settings, read_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("STREAMDA_")]:
        monkeypatch.delenv(name)
    return tmp_path / "streamda.toml"


def test_a_flag_beats_a_variable_and_a_variable_beats_the_file(config, monkeypatch):
    config.write_text("max_streams = 1\nstale_after = 1\ntune_every = 1\ninsecure = true")
    monkeypatch.setenv("STREAMDA_MAX_STREAMS", "2")
    monkeypatch.setenv("STREAMDA_STALE_AFTER", "2")
    settings = read_settings(config, {"max_streams": 3, "stale_after": None, "insecure": False})
    assert (settings.max_streams, settings.stale_after, settings.tune_every) == (3, 2, 1)
    assert not settings.insecure


def test_a_file_may_have_a_byte_order_mark_and_a_home_folder(config):
    config.write_text('state = "~/fleet"\r\nmetrics = "[::1]:80"\r\n', encoding="utf-8-sig")
    settings = read_settings(config, {})
    assert (settings.state, settings.metrics) == (Path.home() / "fleet", ("::1", 80))


@pytest.mark.parametrize(
    ("text", "variable", "flags", "message"),
    [
        ("tune_evry = 3", "", {}, "no setting called 'tune_evry'"),
        ("bind = tcp://x", "", {}, "streamda.toml is not valid TOML"),
        ("max_streams = 0", "", {}, "streamda.toml: max_streams is 0"),
        ("gamma = -1", "", {}, "gamma is -1"),
        ("tune_threshold = 98", "", {}, "threshold"),
        ("tune_rounds = 0", "", {}, "rounds"),
        ("tune_adversarial = nan", "", {}, "adversarial"),
        ("", "many", {}, "STREAMDA_MAX_STREAMS is 'many'"),
        ("", "", {"metrics": "9555"}, "--metrics is '9555': give HOST:PORT"),
        ("", "", {"http": "http://127.0.0.1:8000"}, "--http is .*: give HOST:PORT"),
        ("", "", {"bind": "127.0.0.1:5555"}, "--bind is .*: give .* tcp://127.0.0.1:5555"),
        ("", "", {"queue_memory": float("nan")}, "--queue-memory is nan"),
    ],
)
def test_a_bad_setting_is_named(config, monkeypatch, text, variable, flags, message):
    config.write_text(text)
    monkeypatch.setenv("STREAMDA_MAX_STREAMS", variable)
    with pytest.raises(ValueError, match=message):
        read_settings(config, flags)


def test_every_setting_has_a_flag_and_a_line_in_the_manual():
    parameters = inspect.signature(expand_groups(serve)).parameters
    assert set(parameters) == {"models", "config", *Settings.model_fields}
    manual = (Path(__file__).parents[2] / "docs" / "daemon.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []
