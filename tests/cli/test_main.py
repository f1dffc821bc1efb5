"""The list of commands, and what they all share."""

import subprocess
import sys

import pytest
from rich.console import Console

from streamda.cli.main import COMMANDS
from streamda.cli.views import output


@pytest.mark.parametrize("command", COMMANDS)
def test_every_listed_command_explains_its_own_options(streamda, command):
    status, out, _ = streamda(command, "--help")
    assert status == 0 and f"streamda {command} [OPTIONS]" in out
    assert out.count("--") > 1 or command == "project"


@pytest.mark.parametrize("arguments", [["--help"], ["status", "--help"]])
def test_the_help_and_status_load_no_slow_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "streamda", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded and not loaded & {"scipy", "sklearn", "pyarrow", "onnxruntime"}


def test_a_misspelt_command_gets_a_suggestion(streamda):
    status, _, err = streamda("stauts")
    assert status == 2 and "'status'" in err


def test_a_table_aligns_wide_letters_and_spells_out_control_characters():
    rows = [{"stream": "門", "rows": 1}, {"stream": "a\x1b[0m", "rows": 20}, {"stream": "mean"}]
    lines = ["stream    rows", "--------  ----", "門           1", "a\\x1b[0m    20", "mean"]
    assert output.table(rows) == lines


def test_a_terminal_gets_the_last_column_folded_and_a_pipe_does_not(monkeypatch):
    rows = [{"event": "scene", "why": "a sudden change " * 4}]
    assert len(output.table(rows)) == 3
    monkeypatch.setattr(output, "console", Console(force_terminal=True, width=39))
    half = "a sudden change a sudden change"
    assert output.table(rows)[1:] == [f"-----  {'-' * 32}", f"scene  {half}", f"       {half}"]
