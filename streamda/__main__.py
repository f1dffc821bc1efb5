"""Where the `streamda` command starts."""

import os
import signal
import sys


def main() -> None:
    # Before the slow imports: as PID 1, in a container, a process never gets a signal for which it
    # has no handler. A daemon that has not started has nothing to save, so its stop is a clean one.
    if sys.argv[1:2] == ["serve"]:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    elif os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))

    from streamda.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
