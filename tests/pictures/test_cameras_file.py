import pytest

from streamda.pictures.cameras_file import Camera, read_config, resolved

GATE = '[cameras.gate]\nsource = "rtsp://admin:hunter2@127.0.0.1/main"\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cameras.toml").write_text(text, encoding)
    return read_config(tmp_path / "cameras.toml")


def test_paths_start_at_the_file_and_a_password_may_come_from_a_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/#1")
    (tmp_path / "inbox").mkdir()
    text = """
        crops.folder = "crops"
        mqtt.broker = "mqtts://me:${SECRET}@127.0.0.1"
        cameras.yard.source = "inbox"
        cameras.gate.source = "rtsp://me:${SECRET}@127.0.0.1/main"
    """

    config = read(tmp_path, text, "utf-8-sig")

    assert config.crops.folder == str(tmp_path / "crops")
    assert config.cameras["yard"].source == str(tmp_path / "inbox")
    assert config.cameras["gate"].source == "rtsp://me:p%40ss%2F%231@127.0.0.1/main"
    assert config.mqtt.broker == "mqtts://me:p%40ss%2F%231@127.0.0.1"


@pytest.mark.parametrize(
    ("source", "filled"),
    [
        ("http://${HOST}/a?user=me&pwd=${P}", "http://127.0.0.1:81/a?user=me&pwd=a%26b%2F%40"),
        (
            "rtsp://${HOST}/user=me_password=${P}_1",
            "rtsp://127.0.0.1:81/user=me_password=a%26b%2F%40_1",
        ),
        ("rtsp://${HOST}/live@2", "rtsp://127.0.0.1:81/live@2"),
        ("${WHOLE}&pwd=${P}", "http://127.0.0.1/a?n=1&pwd=a%26b%2F%40"),
    ],
)
def test_a_variable_is_escaped_only_where_a_password_stands(tmp_path, source, filled, monkeypatch):
    variables = {"P": "a&b/@", "HOST": "127.0.0.1:81", "WHOLE": "http://127.0.0.1/a?n=1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert resolved(Camera(source), tmp_path).source == filled


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no camera"),
        (GATE + "fps = 2", "camera 'gate'.* unknown field `fps`"),
        (GATE + "rate = 0", "camera 'gate'.*rate"),
        (GATE + "rate = nan", "camera 'gate'.*rate"),
        (GATE + "regions.door = [50, 0, 20, 90]", r"region 'door'.*\[left, top, right, bottom\]"),
        (GATE + "regions.door = [0.1, 0.1, 300, 90]", "region 'door'.*not in both"),
        (GATE + "regions.door = [0, 0, 90]", "region 'door'.*length 4"),
        (GATE + GATE, "not valid TOML.*line 3"),
        (GATE.replace("://", ":/"), "camera 'gate'.*starts with none of rtsp://"),
        (GATE.replace("hunter2", "hunter2/1"), "camera 'gate'.*put it in a variable"),
        (GATE.replace("hunter2", "1#hunter2"), "camera 'gate'.*put it in a variable"),
        (GATE.replace("hunter2", "${UNSET_HERE}"), "the variable UNSET_HERE is not set"),
        (GATE + 'ca = "cameras.toml"', "does not use TLS"),
        (GATE.replace("rtsp", "rtsps") + 'ca = "cameras.toml"', "no certificate in PEM form"),
        (GATE.replace("rtsp", "rtsps") + 'certificate = "a.pem"', "cannot read a.pem: No such"),
        ('mqtt = {broker = "mqtts://127.0.0.1", ca = "a.pem"}\n' + GATE, "cannot read a.pem"),
        ('cameras.gate.source = "gate.mp4"', "no file or folder .*gate.mp4"),
        ('mqtt.broker = "mqtt://me:hunter2/x@127.0.0.1"\n' + GATE, "the broker is mqtt://"),
    ],
)
def test_a_mistake_is_named_and_no_password_is_quoted(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        read(tmp_path, text)

    assert "hunter2" not in str(refusal.value)
