"""Runs the `windvane` command as a user does, with nothing between the test and its arguments or its output."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from tempfile import NamedTemporaryFile

from windvane.testing import until

COMMAND = [sys.executable, "-m", "windvane"]


def environment(**env):
    return os.environ | {"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": ""} | env


def command(*argv, cwd=None, **env):
    return subprocess.run([*COMMAND, *map(str, argv)], cwd=cwd, env=environment(**env), capture_output=True, text=True)


class Started(subprocess.Popen):
    def __init__(self, argv, log):
        self._log = log
        super().__init__([*COMMAND, *map(str, argv)], env=environment(), stdout=log, stderr=log)

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.output.splitlines()]

    async def says(self, text):
        def said():
            alive = self.poll() is None
            if text in self.output:
                return True
            if not alive:
                raise RuntimeError(f"it exited without saying {text!r}:\n{self.output}")
            raise AssertionError(f"no {text!r} in:\n{self.output}")

        await until(said)

    async def status(self):
        await until(lambda: self.poll() is not None)
        return self.returncode


@contextmanager
def started(*argv):
    with NamedTemporaryFile("a+") as log, Started(argv, log) as process:
        try:
            yield process
        finally:
            process.kill()
