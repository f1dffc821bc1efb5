"""The front door for pictures and video: backbones, decoding, and watching cameras."""

from importlib.util import find_spec


def check_installed() -> None:
    if not all(map(find_spec, ("av", "paho", "PIL"))):
        raise OSError(
            "pictures and video need an extra: `pip install '.[pictures]'` in streamda's folder, "
            "or '.[watch]' to run an ONNX backbone without torch"
        )
