"""The files of deploy/, and the tools that check them."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def tool(name):
    """Where a program is; the test is skipped if it is not installed."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which(name, path=folders) or pytest.skip(f"needs {name}; see docs/benchmarks.md")


def run(name, *arguments, **options):
    """The output of a program that has to succeed."""
    done = subprocess.run(
        [tool(name), *arguments], capture_output=True, text=True, timeout=180, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rule_file():
    return yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())


def rules():
    return [rule for group in rule_file()["groups"] for rule in group["rules"]]


def dashboards():
    files = (DEPLOY / "grafana/dashboards").glob("*.json")
    return {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in files}


def dashboard_queries(stream):
    """Every query of a panel or annotation, with variables filled in as Grafana would."""
    values = {"job": "streamda", "stream": stream, "__rate_interval": "5m", "__range": "6h"}
    return [
        re.sub(r"\$(\w+)", lambda match: values[match[1]], target["expr"])
        for board in dashboards().values()
        for targets in [board["annotations"]["list"]]
        + [panel.get("targets", []) for panel in board["panels"]]
        for target in targets
    ]


def image_instructions(stage):
    """The instructions of a stage of the Dockerfile, after those of the stages it is built on."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    stages = {}
    for keyword, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if keyword == "FROM":
            parent, _, name = rest.split()
            instructions = stages[name] = list(stages.get(parent, []))
        else:
            instructions.append((keyword, rest))
    return stages[stage]


def image_environment():
    lines = [rest for keyword, rest in image_instructions("serve") if keyword == "ENV"]
    return dict(pair.split("=", 1) for line in lines for pair in line.split())
