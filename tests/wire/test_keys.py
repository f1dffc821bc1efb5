import stat

import pytest
import zmq
from zmq.auth import load_certificate

from streamda.wire import keys


def test_pyzmq_alone_reads_a_matching_pair_and_only_the_owner_reads_the_secret(tmp_path):
    public, secret = keys.create(tmp_path, "gate", "camera", ["gate"])
    public_key, secret_key = load_certificate(secret)
    assert zmq.curve_public(secret_key) == public_key
    assert load_certificate(public) == (public_key, None)
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600


def test_stream_names_stay_text_in_a_key_file(tmp_path):
    streams = ['"]', 'role = "operator"', "back\\slash", "门 📷", "*"]
    key = keys.read(keys.create(tmp_path, "gate", "camera", streams)[0])
    assert (key.role, key.streams) == ("camera", set(streams))


def test_a_key_file_that_was_edited_on_windows_reads_the_same(tmp_path):
    public, _ = keys.create(tmp_path, "gate", "camera", ["Süd"])
    key = keys.read(public)
    public.write_text(public.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert keys.read(public) == key


@pytest.mark.parametrize("kept", [0, 1], ids=["public", "secret"])
def test_neither_half_of_a_pair_is_ever_overwritten(tmp_path, kept):
    pair = keys.create(tmp_path, "gate", "operator")
    pair[1 - kept].unlink()
    before = pair[kept].read_bytes()
    with pytest.raises(FileExistsError, match="another name"):
        keys.create(tmp_path, "gate", "operator")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {pair[kept]: before}


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "line\n", "x" * 101])
def test_a_keys_name_cannot_act_as_a_path(tmp_path, name):
    with pytest.raises(ValueError, match="cannot name a key file"):
        keys.create(tmp_path / "keys", name, "operator")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe",
        b'public-key = "short"',
        b'public-key = "' + b"a" * 40 + b'"\nrole = "admin"',
        b'public-key = "' + b"a" * 40 + b'"\nstream = ["misspelt"]',
        b"#" * (keys.MAX_FILE_BYTES + 1),
    ],
    ids=["empty", "binary", "short", "role", "field", "huge"],
)
def test_a_file_that_is_no_key_is_named_in_the_error(tmp_path, content):
    (tmp_path / "bad.key").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.key is"):
        keys.read(tmp_path / "bad.key")


def test_giving_the_public_file_as_ones_own_key_names_the_right_file(tmp_path):
    public, _ = keys.create(tmp_path, "gate", "operator")
    with (
        zmq.Context() as context,
        context.socket(zmq.DEALER) as socket,
        pytest.raises(ValueError, match="key_secret"),
    ):
        keys.secure_client(socket, public, public)
