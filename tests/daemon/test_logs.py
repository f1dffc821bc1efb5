import json
import subprocess
import sys

NAME = 'gate" level="error\n\x1b[2J\u202eSüd'


def logged(log_format):
    script = (
        "from streamda.daemon import logs\n"
        f"logs.configure({log_format!r})\n"
        f"logs.info('stream opened', stream={NAME!r})"
    )
    run = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True)
    (line,) = run.stderr.decode().splitlines()
    return line


def test_a_name_cannot_forge_a_field_or_a_line_or_reach_the_terminal():
    assert logged("text").endswith(
        r'info    stream opened stream="gate\" level=\"error\n\u001b[2J\u202eSüd"'
    )
    assert json.loads(logged("json"))["stream"] == NAME
