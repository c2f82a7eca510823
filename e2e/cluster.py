"""What a scenario holds: the cluster, driven as a user drives it, with kubectl, helm and windvane."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import pytest
import yaml

from e2e.images import Image

T = TypeVar("T")


class Cluster:
    """A command that fails raises `AssertionError` with its output. What `undo` holds runs when the test ends."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo
        self.kubeconfig = Path(os.environ["KUBECONFIG"])
        self.namespaces: list[str] = []

    @property
    def address(self) -> str:
        """Where pods reach a server that the test starts. Skips the test on any cluster but the contained one."""
        return os.environ.get("NODE_ADDRESS") or pytest.skip("pods must reach a server on the contained node")

    def image(self, image: Image) -> str:
        """The tag of one that the scenario lists in `IMAGES`."""
        return str(json.loads(os.environ["E2E_IMAGES"])[image.name][0])

    def project(self, image: Image) -> Path:
        """The folder that it was built from."""
        return Path(json.loads(os.environ["E2E_IMAGES"])[image.name][1])

    def kubectl(self, *words: str | Path, stdin: str | None = None) -> str:
        return run("kubectl", *words, stdin=stdin)

    def helm(self, *words: str | Path) -> str:
        return run("helm", *words)

    def windvane(self, *words: str | Path, cwd: Path | None = None, env: Mapping[str, str] = {}) -> str:
        """Of the test's own variables it gets only what finds the cluster, since `manifests` copies some."""
        kept = {name: os.environ[name] for name in ("KUBECONFIG", "PATH", "HOME", "AWS_EC2_METADATA_DISABLED")}
        return run(sys.executable, "-B", "-m", "windvane", *words, cwd=cwd, env=kept | dict(env))

    def apply(self, *documents: Mapping[str, object] | str) -> None:
        text = "\n---\n".join(each if isinstance(each, str) else yaml.safe_dump(each) for each in documents)
        self.kubectl("apply", "--server-side", "-f", "-", stdin=text)

    def get(self, *words: str) -> Any:
        """One object, the items of a list, or None."""
        found = json.loads(self.kubectl("get", "--ignore-not-found", "-o", "json", *words) or "null")
        return found.get("items", found) if found else None

    def namespace(self, name: str, standard: str = "restricted") -> str:
        """A new one that enforces this Pod Security Standard, and goes when the test ends."""
        self.kubectl("create", "namespace", name)
        self.namespaces.append(name)
        self.undo.callback(self.kubectl, "delete", "namespace", name, "--ignore-not-found", "--timeout=120s")
        self.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={standard}")
        until(lambda: self.get("-n", name, "serviceaccount", "default"))
        return name

    def rolled_out(self, namespace: str, workload: str) -> None:
        """Waits for one such as `deployment/sites`."""
        self.kubectl("-n", namespace, "rollout", "status", workload, "--timeout=240s")

    def report(self) -> str:
        """What explains a failure: the pods, the warnings and the logs in the test's namespaces."""
        parts = [self.kubectl("get", "pods", "--all-namespaces")]
        for namespace in self.namespaces:
            parts.append(self.kubectl("-n", namespace, "get", "events", "--field-selector=type=Warning"))
            for pod in self.kubectl("-n", namespace, "get", "pods", "-o", "name").split():
                logs = ["kubectl", "-n", namespace, "logs", pod, "--all-containers", "--tail=30"]
                parts += [pod, subprocess.run(logs, capture_output=True, text=True).stdout]
        return "\n".join(parts)


def run(
    *words: str | Path, stdin: str | None = None, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    done = subprocess.run(words, input=stdin or "", cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{' '.join(map(str, words))}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def until(condition: Callable[[], T | None], seconds: float = 120) -> T:
    """Its first true result. An `AssertionError` counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = condition()
            assert result, f"still {result!r} after {seconds:g} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)
