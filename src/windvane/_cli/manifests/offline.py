"""Runs an operator's setup as its pod will, and refuses or remarks on what would not work there."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from windvane._base.errors import Error
from windvane._cli.manifests import paths
from windvane._cli.parser import Parser
from windvane._flags.common import Common, Klog
from windvane._flags.option import Option, dashed, options_of
from windvane._flags.scan import scan
from windvane._flags.values import quote, redact
from windvane._loader import load
from windvane._manager.operator import declare, own_options, program_of
from windvane._manifests.deployment import mounts_certificates
from windvane._manifests.render import Install
from windvane._plan.plan import Plan

# These describe the machine that the command runs on. A pod has its own.
_LOCAL = ("KUBECONFIG", "POD_NAME", "POD_NAMESPACE", "HOME", "HOSTNAME", "PATH")
_BY_REFERENCE = "refer to a Secret with mgr.deploy(env=...)"
_WATCH = "watch-namespaces"


class Offline:
    """`words` are OPERATOR and its flags. `ship` and `in_pod` say what becomes of the files that those name."""

    def __init__(
        self,
        words: Sequence[str],
        command: Parser,
        *,
        image: str | None = None,
        ship: Sequence[Path] = (),
        in_pod: Sequence[Path] = (),
    ) -> None:
        self._operator, self._words, self._flags = load(list(words))
        self._program = " ".join([command.prog, *self._words])
        self._image, self._shipped, self._in_pod = image, paths.shipped(ship), [*in_pod, *ship]
        self._options = own_options(self._operator)
        self._ignored = options_of(Klog)
        options = (*self._ignored, *options_of(Common), *self._options)
        self._known = {name: each for each in options for name in each.names}
        self._env = {name: value for name, value in os.environ.items() if name not in _LOCAL}
        texts = [text for _, text in self._given()] if ship else []
        texts += [self._env.get(name, "") for option in self._options for name in option.flag.env]
        self._moved = paths.moved([path for path in ship if path in map(Path, texts)])
        self.remarks: dict[str, None] = {}  # each once, however often setup runs
        command.refuse_misplaced(self._flags, self._options)

    def warn(self, message: str) -> None:
        self.remarks[f"warning: {message}"] = None

    def home(self, asked: str | None) -> str:
        """The namespace that was asked for, else the operator's choice."""
        if asked:
            return asked
        plan = self.plan("default")
        return plan.deployment.get("namespace") or plan.settings.namespace or "default"

    def plan(self, namespace: str, flags: Sequence[str] | None = None, pinned: Mapping[str, str] = {}) -> Plan:
        env = {**self._env, "POD_NAMESPACE": namespace, **pinned}
        flags = self._flags if flags is None else flags
        plan = declare(self._operator, flags, env, namespace=namespace, offline=True, program=self._program).plan
        files = {**plan.deployment.get("files", {})}
        files |= {self._moved.get(path, path): content for path, content in self._shipped.items()}
        return replace(plan, deployment=plan.deployment | {"files": files})

    def takes_namespaces(self, plan: Plan) -> bool:
        """Whether `--watch-namespaces` is the runtime's flag, and free to be set."""
        return self._known[_WATCH] not in self._options and not plan.flags.watch_namespace_selector

    def install(self, namespace: str, *, watch: Sequence[str] | None = None, for_pod: bool = False) -> Install:
        """`watch` overrules the watched namespaces. `for_pod` also checks what only a Deployment needs."""
        plan, flags = self.plan(namespace), self._flags
        if (fixed := plan.settings.namespace) and fixed != namespace:
            raise Error(f"the operator works in the namespace {fixed}, so it cannot be deployed in {namespace}")
        for name, text in self._given():
            if text and (self._known[name].flag.secret or redact(text) != text):
                raise Error(f"{dashed(name)} holds a secret, which would be printed: {_BY_REFERENCE}")
        if for_pod:
            self._check_flags(plan)
            self._withhold_local_paths(plan)
        if watch is None and not plan.flags.watch_namespaces:
            watch = plan.deployment.get("watch_namespaces") or None
        if watch is not None and self.takes_namespaces(plan):
            flags = self._watching(watch)
        plan = self.plan(namespace, flags)
        paths.check_size(plan)
        # A bare name would be pulled from a public registry, where it is somebody else's.
        image = self._image or plan.deployment.get("image") or f"localhost/{plan.name}:dev"
        if for_pod and plan.webhook_address:
            self._check_trust(self._as_deployed(plan))
        env = {name: self._placed(value) for name, value in self._environment(plan).items()}
        return Install(plan, image, [*self._words, *map(self._placed_flag, flags)], env)

    def _placed(self, text: str) -> str:
        """Where the pod finds it, if it is the path of a shipped file."""
        return str(self._moved.get(Path(text), text))

    def _placed_flag(self, word: str) -> str:
        name, equals, text = word.partition("=") if word.startswith("-") else ("", "", word)
        return name + equals + self._placed(text)

    def _given(self) -> list[tuple[str, str]]:
        return list(scan(self._flags, self._known, program_of(self._operator).dialect))

    def _watching(self, namespaces: Sequence[str]) -> list[str]:
        flags = self._flags[:-1] if self._flags[-1:] == ["--"] else self._flags
        if any(name == _WATCH for name, _ in self._given()):
            flags = [f"{dashed(name)}={text}" for name, text in self._given() if name != _WATCH]
        return [*flags, *([f"--{_WATCH}={','.join(namespaces)}"] if namespaces else ())]

    def _check_flags(self, plan: Plan) -> None:
        program, files = Path(self._words[0]), plan.deployment.get("files", ())
        if program.suffix == ".py" and not program.is_absolute() and not all(path.is_absolute() for path in files):
            cure = "make their paths absolute"
            raise Error(f"relative files to ship move the working folder away from {program}: {cure}")
        if program.suffix == ".py" and program.is_absolute() and not paths.provided(plan, program, self._in_pod):
            self.remarks[f"the pod will run {quote(str(program))}, so the image must have it at that very path"] = None
        for name, text in self._given():
            if self._known[name] in self._ignored:
                continue
            for path in self._only_here(plan, self._known[name], dashed(name), text):
                raise Error(f"{dashed(name)} names {_not_in_pod(path)}")
        if plan.flags.context and not plan.flags.kubeconfig:
            raise Error("--context is for this machine: a pod uses its ServiceAccount")

    def _withhold_local_paths(self, plan: Plan) -> None:
        """A variable may have been set for some other program, so it is left out where a flag would be refused."""
        copied = self._environment(plan)
        for option, name in [(each, name) for each in self._options for name in each.flag.env if name in copied]:
            for path in self._only_here(plan, option, name, copied[name]):
                self._env.pop(name, None)
                self.warn(f"{name} is left out: it names {_not_in_pod(path)}")

    def _only_here(self, plan: Plan, option: Option, source: str, text: str) -> list[Path]:
        """Of the files that `text` names and the pod will lack, those on this machine. It warns of the others."""
        lacking = [path for path in paths.named_by(option, text) if not paths.provided(plan, path, self._in_pod)]
        for path in filterfalse(paths.is_here, lacking):
            self.warn(f"{source} names {quote(str(path))}, which nothing here puts in the pod")
        return list(filter(paths.is_here, lacking))

    def _environment(self, plan: Plan) -> dict[str, str]:
        """The operator's variables that are set here. They shaped its roles, so the pod must have them too."""
        found = {}
        for option in self._options:
            for name in option.flag.env:
                value = self._env.get(name)
                if not value or name in plan.deployment.get("env", {}):
                    continue
                if option.flag.secret or redact(value) != value:
                    self.warn(f"{name} holds a secret and is left out: {_BY_REFERENCE}")
                else:
                    found[name] = value
        return found

    def _as_deployed(self, plan: Plan) -> Plan:
        """What setup declares under the variables that it sets in the pod, unless those make sense only there."""
        pinned = {name: value for name, value in plan.deployment.get("env", {}).items() if isinstance(value, str)}
        if pinned:
            with contextlib.suppress(Error, OSError):
                return self.plan(plan.namespace, pinned=pinned)
        return plan

    def _check_trust(self, plan: Plan) -> None:
        """Tests and `windvane dev` bring a certificate of their own, so these slips would show only once deployed."""
        wishes = plan.deployment
        if wishes.get("cert_manager"):
            return
        if not (wishes.get("issues_certificate") or "cert_secret" in wishes or mounts_certificates(plan)):
            cure = "call pki.serve_self_signed, or mgr.deploy(cert_manager=True) or (cert_secret=...)"
            self.warn(f"nothing gives the webhooks a certificate: {cure}")
        injects = any(rule.resource == "customresourcedefinitions" and "update" in rule.verbs for rule in plan.rules)
        if plan.conversions and not (injects or "webhook_annotations" in wishes):
            self.warn("nothing puts a CA in the CRDs: pass crds=True to pki, or mgr.deploy(webhook_annotations=...)")


def _not_in_pod(path: Path) -> str:
    return (
        f"{quote(str(path))}, a file on this machine; before the operator, pass --ship FILE to put it in a ConfigMap "
        "(never a secret), or --in-pod PATH if the pod has its own"
    )
