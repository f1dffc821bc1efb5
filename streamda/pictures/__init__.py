"""The front door for pictures and video: backbones, decoding, and watching cameras."""

from importlib.util import find_spec

from streamda.extras import PICTURES, install_command


def check_installed() -> None:
    if not all(map(find_spec, ("av", "paho", "PIL"))):
        raise OSError(
            f"pictures and video need more libraries: run `{install_command(*PICTURES)}`. "
            "Leave out torch and transformers if your backbone is an ONNX file"
        )
