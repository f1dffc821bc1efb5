"""The command that installs a missing library into the running Python.

It names the libraries themselves and never `streamda[extra]`. So it works whether streamda came
from a clone, a wheel or a git address, and it cannot fetch another project of that name.
"""

import shlex
import sys
from importlib.util import find_spec

# As in pyproject.toml.
TRAIN = ("torch>=2.6",)
DASK = ("distributed>=2025.1",)
WATCH = ("av>=17.1", "httpx2>=2.18", "paho-mqtt>=2.1", "tomlkit>=0.13.3")
WATCH_MODULES = ("av", "httpx2", "paho", "tomlkit")  # The names under which those are imported.
PICTURES = (*TRAIN, *WATCH, "transformers>=5.0")


def torch_installed() -> bool:
    """Whether training can work here, found out without importing torch."""
    return find_spec("torch") is not None


def install_command(*requirements: str) -> str:
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    # An environment without pip was most likely made by uv.
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
