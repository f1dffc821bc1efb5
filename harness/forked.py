"""The `streamda` command in a process that is forked from one which has the libraries loaded.

Imports take nine tenths of a daemon's start, and the tests start about two hundred daemons.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["streamda.cli.main", "streamda.cli.serve", "streamda.daemon.service", "streamda.dann.export"]
)


class ForkedCommand:
    """Runs a module as `python -m` does, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, module, arguments, log_path, env):
        self._process = _CONTEXT.Process(target=_run, args=(module, arguments, log_path, env))
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("streamda", timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)


def _run(module, arguments, log_path, env):
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["streamda", *arguments]
    runpy.run_module(module, run_name="__main__")
