import pytest
from typer.testing import CliRunner

from streamda.cli.main import app
from streamda.wire import keys


def keygen(folder, *arguments):
    arguments = ["keygen", *arguments, "--keys", str(folder)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "role", "streams"),
    [
        (["gate-3"], "camera", {"gate-3"}),
        (["box", "--stream", "[red]east", "--stream", "west"], "camera", {"[red]east", "west"}),
        (["night-shift", "--operator"], "operator", set()),
        (["daemon"], "daemon", set()),
    ],
)
def test_a_key_gets_only_what_was_asked_and_its_secret_is_not_shown(
    tmp_path, arguments, role, streams
):
    output = keygen(tmp_path, *arguments).output
    key = keys.read(tmp_path / f"{arguments[0]}.key")
    assert (key.role, key.streams) == (role, streams)
    assert all(stream in output for stream in streams)
    assert keys.read(tmp_path / f"{arguments[0]}.key_secret").secret_key not in output


@pytest.mark.parametrize(
    "arguments", [["daemon", "--operator"], ["box", "--operator", "--stream", "east"]]
)
def test_contradictory_options_write_nothing(tmp_path, arguments):
    with pytest.raises(ValueError, match="key"):
        keygen(tmp_path, *arguments)
    assert not list(tmp_path.iterdir())
