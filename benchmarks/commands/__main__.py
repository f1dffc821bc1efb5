"""What every command costs at its usual size, and at ten times that.

    python -m benchmarks.commands DATA_FOLDER [COMMAND...]

Each command runs as users run it, in a new Python. Its CPU time includes that of the daemons which
work for it, and its memory is that of its own processes.
"""

import argparse
import os
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.commands.cases import CASES, Case
from benchmarks.commands.inputs import Inputs
from benchmarks.commands.timing import Cost
from benchmarks.tables import print_table
from streamda.cli.main import COMMANDS
from streamda.pictures.cache import cache_folder


def measure(cases: list[Case], data: Path, scale: int) -> dict[Case, Cost]:
    """Run the cases in a new folder. Their cache holds the exported backbones, but no vectors."""
    costs, exports = {}, cache_folder() / "backbones"
    exports.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, chdir(scratch), ExitStack() as cleanup:
        inputs = Inputs(data, scale, cleanup)
        cleanup.callback(os.environ.update, STREAMDA_CACHE=str(exports.parent))
        for case in cases:
            os.environ["STREAMDA_CACHE"] = cache = mkdtemp(dir=scratch)
            Path(cache, "backbones").symlink_to(exports)
            costs[case] = case.measure(inputs)
            print(case.name, f"× {scale}:", *(f"{x:.2f}" for x in costs[case]), file=sys.stderr)
    return costs


def row(case: Case, usual: Cost, large: Cost | None) -> list[str]:
    forms = ".2f", ".2f", ",.0f"
    before = [format(figure, form) for figure, form in zip(usual, forms, strict=True)]
    if large is None:
        return [f"`{case.name}`", "", *before, ""]
    after = [format(figure, form) for figure, form in zip(large, forms, strict=True)]
    pairs = map(" → ".join, zip(before, after, strict=True))
    ratio = large.cpu_seconds / usual.cpu_seconds
    return [f"`{case.name}`", f"{case.size:,} {case.unit}", *pairs, f"{ratio:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("commands", nargs="*", help="such as `fit`, `'fit .csv'` or `help`")
    arguments = parser.parse_args()
    if missing := set(COMMANDS) - {case.name.split()[0] for case in CASES}:
        raise SystemExit(f"these commands have no case: {', '.join(sorted(missing))}")
    names = {case: {case.name, case.name.lstrip("-").split()[0]} for case in CASES}
    if unknown := set(arguments.commands).difference(*names.values()):
        parser.error(f"there is no case called {min(unknown)!r}")
    cases = [x for x in CASES if not arguments.commands or names[x] & set(arguments.commands)]

    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # The commands run elsewhere.
    usual = measure(cases, arguments.data.resolve(), 1)
    large = measure([case for case in cases if case.size], arguments.data.resolve(), 10)
    header = "command", "usual size", "seconds", "CPU-seconds", "peak MB", "CPU ratio"
    print_table(header, (row(case, usual[case], large.get(case)) for case in cases))


if __name__ == "__main__":
    main()
