"""requirements.py EXTRA...: print what an image installs, which leaves out the table library."""

import sys
import tomllib
from pathlib import Path

LEFT_OUT = ("pyarrow",)  # for Parquet files

project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]
extras = [each for extra in sys.argv[1:] for each in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + extras:
    if not requirement.startswith(LEFT_OUT):
        print(requirement)
