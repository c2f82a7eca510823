"""`windvane manifests`: all that deploys an operator, from running its setup offline."""

import argparse
import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from windvane._base.errors import Error
from windvane._cli.parser import Parser
from windvane._flags.common import Common, Klog
from windvane._flags.option import Option, dashed, options_of
from windvane._flags.scan import scan
from windvane._flags.values import redact
from windvane._loader import explain_operators, load
from windvane._manager.operator import Operator, declare, own_options, program_of
from windvane._manifests.deployment import mounts_certificates
from windvane._manifests.render import manifests
from windvane._model.codec import to_json
from windvane._plan.plan import Plan

# These describe the machine that the command runs on. A pod has its own.
_LOCAL = ("KUBECONFIG", "POD_NAME", "POD_NAMESPACE", "HOME", "HOSTNAME", "PATH")
_BY_REFERENCE = "refer to a Secret with mgr.deploy(env=...)"


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML would leave bare some words that Go reads as a boolean or a number, such as y, n and 1e3.
        risky = data in ("y", "Y", "n", "N") or data.lstrip("+-.")[:1].isdigit()
        style = "|" if "\n" in data else '"' if risky else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def main(argv: list[str]) -> int:
    about = "Prints all that `kubectl apply -f -` needs to deploy an operator. It asks no cluster."
    parser = Parser("manifests", "[--namespace NS] [--image IMAGE] OPERATOR [flags]", about, explain_operators())
    parser.add_argument("-n", "--namespace", metavar="NS", help="where it runs (the operator's choice, else default)")
    parser.add_argument("--image", help="an image with windvane and the operator in it (localhost/NAME:dev)")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="flags", help="the operator's; the pod gets them")
    given = parser.parse_args(argv)
    with contextlib.redirect_stdout(sys.stderr):  # what the operator prints must not end up in the YAML
        operator, words, flags = load(given.words)
        options = own_options(operator)
        _refuse_misplaced(options, flags)
        plan = _declare(operator, words, flags, given.namespace or "default")
        if not given.namespace and (own := plan.deployment.get("namespace") or plan.settings.namespace):
            plan = _declare(operator, words, flags, own)
    if (fixed := plan.settings.namespace) and fixed != plan.namespace:
        raise Error(f"the operator works in the namespace {fixed}, so it cannot be deployed in {plan.namespace}")
    paths = [Path(words[0]), *plan.deployment.get("files", ())]
    if paths[0].suffix == ".py" and not paths[0].is_absolute() and not all(path.is_absolute() for path in paths[1:]):
        raise Error(f"relative deploy(files=) move the working folder away from {words[0]}: make their paths absolute")
    _refuse_secrets(operator, options, flags)
    # A bare name would be pulled from a public registry, where it is somebody else's.
    image = given.image or f"localhost/{operator.name}:dev"
    documents = manifests(plan, image=image, argv=[*words, *flags], env=_environment(plan, options))
    if plan.webhook_address:
        _check_trust(_as_deployed(plan, operator, words, flags))
    sys.stdout.write(yaml.dump_all(to_json(documents), Dumper=_Dumper, sort_keys=False, width=120))
    return 0


def _declare(
    operator: Operator, words: Sequence[str], flags: Sequence[str], namespace: str, pinned: Mapping[str, str] = {}
) -> Plan:
    env = {name: value for name, value in os.environ.items() if name not in _LOCAL}
    env |= {"POD_NAMESPACE": namespace, **pinned}
    program = " ".join(["windvane manifests", *words])
    return declare(operator, flags, env, namespace=namespace, offline=True, program=program).plan


def _as_deployed(plan: Plan, operator: Operator, words: Sequence[str], flags: Sequence[str]) -> Plan:
    """What setup declares under the variables that it sets in the pod, unless those make sense only there."""
    pinned = {name: value for name, value in plan.deployment.get("env", {}).items() if isinstance(value, str)}
    if pinned:
        with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(Error, OSError):
            return _declare(operator, words, flags, plan.namespace, pinned)
    return plan


def _refuse_misplaced(options: Sequence[Option], flags: Sequence[str]) -> None:
    for name in ("namespace", "image"):
        given = any(flag.partition("=")[0] == f"--{name}" for flag in flags)
        if given and not any(name in option.names for option in options):
            raise Error(f"--{name} goes before the operator")


def _check_trust(plan: Plan) -> None:
    """Tests and `windvane dev` bring a certificate of their own, so these slips would show only once deployed."""
    if not (plan.deployment.get("issues_certificate") or "cert_secret" in plan.deployment or mounts_certificates(plan)):
        _warn("nothing gives the webhooks a certificate: call pki.serve_self_signed, or mgr.deploy(cert_secret=...)")
    injects = any(rule.resource == "customresourcedefinitions" and "update" in rule.verbs for rule in plan.rules)
    if plan.conversions and not (injects or "webhook_annotations" in plan.deployment):
        _warn("nothing puts a CA in the CRDs: pass crds=True to pki, or mgr.deploy(webhook_annotations=...)")


def _refuse_secrets(operator: Operator, options: Sequence[Option], flags: Sequence[str]) -> None:
    known = {name: each for each in (*options_of(Klog), *options_of(Common), *options) for name in each.names}
    for name, text in scan(flags, known, program_of(operator).dialect):
        if text and (known[name].flag.secret or redact(text) != text):
            raise Error(f"{dashed(name)} holds a secret, which would be printed: {_BY_REFERENCE}")


def _environment(plan: Plan, options: Sequence[Option]) -> dict[str, str]:
    """The operator's variables that are set here. They shaped its roles, so the pod must have them too."""
    found = {}
    for option in options:
        for name in option.flag.env:
            value = os.environ.get(name)
            if not value or name in _LOCAL or name in plan.deployment.get("env", {}):
                continue
            if option.flag.secret or redact(value) != value:
                _warn(f"{name} holds a secret and is left out: {_BY_REFERENCE}")
            else:
                found[name] = value
    return found


def _warn(message: str) -> None:
    print(f"windvane: warning: {message}", file=sys.stderr)
