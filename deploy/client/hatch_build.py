"""Finds the client's files: beside this one in an sdist, and two folders up in the repository."""

from pathlib import Path
from runpy import run_path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
ROOT = HERE if (HERE / "streamda").is_dir() else HERE.parents[1]

__version__ = run_path(str(ROOT / "streamda/__init__.py"))["__version__"]


class ClientFiles(BuildHookInterface):
    def initialize(self, version, build_data):
        build_data["force_include"] |= {str(ROOT / name): name for name in self.config["files"]}
