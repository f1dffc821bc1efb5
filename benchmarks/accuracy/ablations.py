"""streamda with one part taken out or changed: a name, and the keyword arguments of `Adapter`.

Each name is also a method of the benchmark, and `--ablations` adds them all.
"""

from typing import Any

ABLATIONS: dict[str, dict[str, Any]] = {}
