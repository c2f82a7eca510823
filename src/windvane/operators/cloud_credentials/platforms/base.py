"""What the controllers ask of a platform, and what they hand it. A platform never writes to Kubernetes itself."""

import asyncio
import secrets
import string
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators._cloud.recent import Recent
from windvane.operators.cloud_credentials.names import API_VERSION, MODE, ROOT_NAMESPACE
from windvane.operators.cloud_credentials.platforms import keys
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp

S = TypeVar("S", bound=wv.Model)
Data = Mapping[str, bytes]

# What the root's annotation says that it is good for.
MINT, PASSTHROUGH, INSUFFICIENT = "mint", "passthrough", "insufficient"

OPENSHIFT_TOKEN_PATH = "/var/run/secrets/openshift/serviceaccount/token"


class Insufficient(wv.Error):
    """The root credential cannot serve requests."""


class Orphaned(wv.Error):
    """The Secret has been filled, but an old identity could not be removed."""


class NeedsRepair(Exception):
    """A minted identity is not as it should be, and there is no root that may mint."""


class Absent(NeedsRepair):
    """A read did not find a part of it, which may only mean that the read is behind."""


class NoSpec(wv.Model):
    """For a platform whose providerSpec says nothing that is used."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What flags and Infrastructure say about the cluster."""

    cluster_name: str
    cluster_id: str = ""  # only where the name is empty
    region: str = ""
    iam_endpoint: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    project: str = ""
    universe: str = ""
    azure_cloud: str = ""
    version: str = field(default="", compare=False)  # Infrastructure's resourceVersion


@dataclass(frozen=True, repr=False)
class Content:
    """What a target Secret must hold. Other keys stay, except those in `drop`, or all of them if `exact`."""

    data: Data
    annotations: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    exact: bool = False

    def over(self, data: Data) -> dict[str, bytes]:
        kept = {} if self.exact else {key: value for key, value in data.items() if key not in self.drop}
        return {**kept, **self.data}


@dataclass(frozen=True, kw_only=True, repr=False)
class Root:
    """The cluster's own credential. `data` is None while its Secret is absent."""

    name: str
    data: Data | None = None
    grade: str = ""
    version: str = ""

    def __str__(self) -> str:
        return f"the root credential {ROOT_NAMESPACE}/{self.name}"

    def present(self) -> Data:
        if self.data is None:
            raise wv.Error(f"{self} does not exist")
        return self.data

    def to_copy(self) -> Data:
        data = self.present()
        if self.grade == INSUFFICIENT:
            raise Insufficient(f"{self} can neither mint nor be passed through")
        if self.grade == MINT:
            raise wv.Error("this platform cannot mint credentials: use the mode Passthrough or Manual")
        if self.grade != PASSTHROUGH:
            raise wv.Error(f"{self} has not been annotated with {MODE} yet")
        return data


@dataclass(frozen=True, kw_only=True, repr=False)
class Job:
    """One request, as a platform sees it."""

    name: str
    recorded: Mapping[str, Any]
    """Its providerStatus."""
    facts: Facts
    root: Root
    trusted: bool
    """The mode is Passthrough by the administrator's choice, and not by our probe."""
    held: Sequence[Data]
    """What its Secrets hold now: the target, read live, and then any earlier targets."""
    annotations: Sequence[Mapping[str, str]]
    """Of the same Secrets."""
    reader: Callable[[str], Awaitable[Data | None]]
    """Gets a Secret of the operator's namespace."""
    record: Callable[[Mapping[str, str]], Awaitable[None]]
    """Stores the providerStatus. Raises `Conflict` if the request has changed."""
    deliver: Callable[[Content], Awaitable[None]]


class Platform(ABC, Generic[S]):
    """A platform that passes its root through. Its errors are `wv.Error`, and hold no credential."""

    name: ClassVar[str]
    """As Infrastructure spells it."""
    prefix: ClassVar[str]
    """Of the kinds of its providerSpec and providerStatus."""
    root: ClassVar[str]
    spec: type[S]
    annotated: ClassVar[bool] = True
    accepts_mint: ClassVar[bool] = False
    """Whether the mode Mint is written on its root."""
    token_path: ClassVar[str] = ""
    """The default, on a platform that has short-lived tokens."""
    identity_field: ClassVar[str] = ""
    """The field of its providerStatus that names a cloud identity."""

    def __init__(self, http: CloudHttp) -> None:
        self._http = http

    @abstractmethod
    def copy(self, root: Data) -> Content:
        """The root, as a target holds it. Raises `Insufficient` if it lacks something."""

    def federated(self, spec: S, path: str, facts: Facts) -> Content | None:
        """The target with short-lived tokens. None if the request leaves its Secret to someone else."""
        return None

    async def probe(self, root: Data, facts: Facts) -> str:
        """What the root is good for, in auto mode. Raises `CloudError` if the cloud does not say."""
        return PASSTHROUGH

    async def tend(self, root: Data) -> Data:
        """The root's data, with any corrections."""
        return root

    def identity(self, recorded: Mapping[str, Any]) -> str:
        return text(recorded, self.identity_field) if self.identity_field else ""

    def looks_minted(self, held: Data, annotations: Mapping[str, str], identity: str) -> bool:
        """Whether a Secret holds a whole key of this identity, as far as that shows without asking the cloud."""
        return False

    async def provision(self, job: Job, spec: S) -> None:
        await job.deliver(self.copy(job.root.to_copy()))

    async def deprovision(self, job: Job) -> None:
        """Removes the recorded identity. It is called only where there is one."""
        raise NotImplementedError

    def status(self, **fields: str) -> dict[str, str]:
        return {"apiVersion": API_VERSION, "kind": f"{self.prefix}ProviderStatus", **fields}


class Minting(Platform[S]):
    """A platform that can also make an identity for each request."""

    accepts_mint = True

    def __init__(self, http: CloudHttp) -> None:
        super().__init__(http)
        self._unseen: Recent[None] = Recent(keys.LAG)  # identities with a part that the cloud may not know of yet
        self._last_keys: Recent[str] = Recent(keys.LAG)  # by identity

    @abstractmethod
    def lags(self, error: CloudError) -> bool:
        """Whether the cloud would say this of something that it has only just made."""

    async def _patiently(self, identity: str, steps: Callable[[], Awaitable[None]]) -> None:
        """Goes through the steps again while the cloud catches up. A long wait holds no worker, and is no failure."""
        for pause in (0, 0.25, 0.5, 1):
            await asyncio.sleep(pause)
            try:
                await steps()
            except CloudError as error:
                if not (identity in self._unseen and self.lags(error)):
                    raise
            else:
                self._unseen.pop(identity)
                return
        raise _waiting(identity)

    def _other_keys(self, identity: str, listed: Iterable[str], kept: str | None) -> list[str]:
        known = dict.fromkeys((*listed, self._last_keys.get(identity)))
        return [each for each in known if each and each != kept]

    @abstractmethod
    async def mint(self, job: Job, spec: S, *, repair: bool) -> None:
        """Checks each step before taking it. Without `repair`, raises `NeedsRepair` in place of a cloud write."""

    @abstractmethod
    async def vouch(self, job: Job, spec: S, root: Data) -> None:
        """Raises unless the root can do what the request needs."""

    @abstractmethod
    def holds_own_key(self, job: Job) -> bool:
        """Whether one of the request's Secrets may hold a key of its recorded identity."""

    async def provision(self, job: Job, spec: S) -> None:
        if job.root.grade == MINT:
            await self.mint(job, spec, repair=True)
            return
        if self.identity(job.recorded) and self.holds_own_key(job):
            try:
                await self.mint(job, spec, repair=False)
            except NeedsRepair as need:
                if isinstance(need, Absent) and any(map(keys.is_new, job.annotations)):
                    raise _waiting(self.identity(job.recorded)) from None
            except CloudError as error:
                if error.refused:
                    job.root.to_copy()  # if the root is at fault, that is the better thing to report
                raise  # a narrow key is never traded for the root because we could not look
            else:
                return
        root = job.root.to_copy()
        content = self.copy(root)
        await self.vouch(job, spec, root)
        await job.deliver(content)


def _waiting(identity: str) -> wv.Waiting:
    return wv.Waiting("CloudCatchingUp", f"the cloud does not show all of {identity} yet", after=5)


def text(recorded: Mapping[str, Any], name: str) -> str:
    value = recorded.get(name) or ""
    if not isinstance(value, str):
        raise wv.Error(f"status.providerStatus.{name} is not a string")
    return value


def decoded(root: Data, key: str) -> str:
    """One value of the root credential, or `""` if it has none. Raises `Insufficient` unless that is text."""
    try:
        return root.get(key, b"").decode()
    except UnicodeDecodeError:
        raise Insufficient(f"{key} in the root credential is not UTF-8 text") from None


def pick(root: Data, keys: Sequence[str]) -> dict[str, bytes]:
    if missing := [key for key in keys if key not in root]:
        raise Insufficient(f"the root credential lacks {', '.join(missing)}")
    return {key: root[key] for key in keys}


def joined(*parts: str) -> str:
    return "-".join(filter(None, parts))


def random_suffix() -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(5))


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
