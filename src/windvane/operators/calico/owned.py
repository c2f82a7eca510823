"""The controllers whose values are wholly ours: policies, and the profiles of namespaces and service accounts.

Ownership goes by the key's name alone, as it does upstream, so either program can take over the other's data.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import windvane as wv
from windvane.operators.calico.kinds import Namespace, NetworkPolicy, ServiceAccount, keep_labels
from windvane.operators.calico.mirror import RETRY, Mirrors, View
from windvane.operators.calico.policy_spec import policy_spec
from windvane.operators.calico.profile_spec import account_spec, namespace_spec
from windvane.operators.calico.values import RESOURCES, Json, compose, encode, fingerprint, is_sound, parse

log = logging.getLogger(__name__)

R = TypeVar("R", bound=wv.Resource)


@dataclass(frozen=True, kw_only=True)
class Family(Generic[R]):
    """One Kubernetes kind and the Calico values made from it."""

    controller: str
    model: type[R]
    spec: Callable[[R, list[str]], Json]
    kind: str
    path: str  # every key of the family starts with this, below RESOURCES
    suffix: Callable[[wv.Key], str]  # what follows the path for an object
    owner: Callable[[str], wv.Key | None]  # its inverse; None for a key that is somebody else's

    def key(self, owner: wv.Key) -> str:
        return f"{RESOURCES}/{self.path}{self.suffix(owner)}"

    def summarise(self, key: str, document: Json | None) -> tuple[wv.Key, bytes] | None:
        owner = self.owner(key.removeprefix(f"{RESOURCES}/{self.path}"))
        return None if owner is None else (owner, self._fingerprint(owner, document))

    def converge(self, owner: wv.Key, spec: Json, value: bytes | None) -> bytes | None:
        """`value` itself if it is right."""
        old = parse(value)
        if self._fingerprint(owner, old) == fingerprint(spec=spec):
            return value
        name, namespace = self._name(owner)
        extra: dict[str, Json] = {}
        if self.kind == "NetworkPolicy":
            extra["labels"] = {"projectcalico.org/tier": "default"}
            extra["annotations"] = {"projectcalico.org/metadata": encode({"name": name}).decode()}
        return compose(self.kind, name, namespace, spec, old=old, extra=extra)

    def _fingerprint(self, owner: wv.Key, document: Json | None) -> bytes:
        sound = document is not None and is_sound(document, self.kind, *self._name(owner))
        return fingerprint(spec=document.get("spec")) if document and sound else fingerprint(corrupt=True)

    def _name(self, owner: wv.Key) -> tuple[str, str]:
        namespace, _, name = f"{self.path}{self.suffix(owner)}".partition("/")[2].rpartition("/")
        return name, namespace


def _policy(suffix: str) -> wv.Key | None:
    namespace, _, name = suffix.partition("/")
    ours = namespace and name.startswith("knp.default.")
    return wv.Key(namespace, name.removeprefix("knp.default.")) if ours else None


def _account(suffix: str) -> wv.Key:
    namespace, dot, name = suffix.partition(".")  # only the account's name can hold a dot
    return wv.Key(namespace, name) if namespace and dot else wv.Key("", suffix)


POLICIES = Family(
    controller="policy",
    model=NetworkPolicy,
    spec=policy_spec,
    kind="NetworkPolicy",
    path="networkpolicies/",
    suffix=lambda key: f"{key.namespace}/knp.default.{key.name}",
    owner=_policy,
)
NAMESPACES = Family(
    controller="profile",
    model=Namespace,
    spec=namespace_spec,
    kind="Profile",
    path="profiles/kns.",
    suffix=lambda key: key.name,
    owner=lambda suffix: wv.Key("", suffix),
)
ACCOUNTS = Family(
    controller="serviceaccount",
    model=ServiceAccount,
    spec=account_spec,
    kind="Profile",
    path="profiles/ksa.",
    suffix=lambda key: f"{key.namespace}.{key.name}" if key.namespace else key.name,
    owner=_account,
)


def declare(mgr: wv.Manager, mirrors: Mirrors, family: Family[R], workers: int) -> None:
    objects = mgr.cache(family.model, metadata_only=family.kind == "Profile", trim=keep_labels)
    stored = View(mgr.table(f"etcd {family.path}"), family.summarise)
    mirrors.follow(family.path, stored, family.controller)
    reported: dict[wv.Key, list[str]] = {}

    @mgr.controller(objects.keys(), stored.table.keys(), name=family.controller, workers=workers, backoff=RETRY)
    async def converge(owner: wv.Key) -> None:
        possible = owner.name and bool(owner.namespace) == family.model.KIND.namespaced
        source = await objects.get(owner) if possible else None
        problems: list[str] = []
        spec = None if source is None else family.spec(source, problems)
        if reported.pop(owner, []) != problems:
            for problem in problems:
                log.warning("%s %s: %s", family.model.KIND.name, owner, problem)
        if problems:
            reported[owner] = problems

        key = family.key(owner)
        if await stored.get(owner) == (() if spec is None else ((key, fingerprint(spec=spec)),)):
            return
        await stored.invalidate(owner, key)
        if await mirrors.etcd.update(key, lambda value: None if spec is None else family.converge(owner, spec, value)):
            log.info("%s %s", "deleted" if spec is None else "wrote", key)
