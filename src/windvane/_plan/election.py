"""Which lock is contested, and the timings of the contest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from windvane._base.errors import Error
from windvane._base.names import is_dns_label, is_dns_subdomain
from windvane._plan.access import Rule

_MOST_SHARDS = 256  # each is renewed every retry period
_LONGEST = 2**31 - 1  # leaseDurationSeconds is an int32


@dataclass(frozen=True, kw_only=True)
class Election:
    """Raises `Error` for a lock that cannot exist, and for timings under which a leader could not be safe."""

    name: str
    namespace: str
    lock: str = "leases"
    duration: float = 15
    renew_deadline: float = 10
    retry: float = 2
    shards: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)  # put on the Lease

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise Error(f"leader election: {fault}")

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def rules(self) -> list[Rule]:
        """The RBAC that a candidate needs."""
        group, namespace = "coordination.k8s.io", self.namespace
        locks = [(group, "leases"), ("", "configmaps")][: 1 if self.lock == "leases" else 2]
        rules = [
            Rule(verbs=frozenset(verbs), group=lock_group, resource=resource, namespace=namespace, names=names)
            for lock_group, resource in locks
            for verbs, names in ((["create"], ()), (["get", "update", "watch"], (self.name,)))
        ]
        if self.shards:  # the members' Leases have names that nobody knows beforehand
            verbs = ["get", "list", "update", "delete"]
            rules.append(Rule(verbs=frozenset(verbs), group=group, resource="leases", namespace=namespace))
        return rules

    def _fault(self) -> str | None:
        if not is_dns_subdomain(self.name):
            return f"the resource-name {self.name!r} must be lower-case letters, digits, '-' and '.'"
        if not is_dns_label(self.namespace):
            return f"the resource-namespace {self.namespace!r} must be lower-case letters, digits and '-'"
        if self.lock not in ("leases", "configmapsleases"):
            return f"the resource-lock {self.lock!r} must be leases or configmapsleases"
        if not 0 <= self.shards <= _MOST_SHARDS:
            return f"shards must be from 1 to {_MOST_SHARDS}, not {self.shards}"
        if self.shards and len(self.name) > 63:
            return f"with shards, the resource-name {self.name!r} must be at most 63 characters"
        duration = f"the lease-duration ({self.duration:g}s)"
        deadline = f"the renew-deadline ({self.renew_deadline:g}s)"
        retry = f"the retry-period ({self.retry:g}s)"
        # Written so that NaN fails too. The factor is client-go's, so the same settings pass in both.
        if not self.retry > 0:
            return f"{retry} must be more than 0"
        if not self.renew_deadline > 1.2 * self.retry:
            return f"{deadline} must be more than 1.2 times {retry}"
        if not self.duration > self.renew_deadline:
            return f"{duration} must be longer than {deadline}"
        if self.duration > _LONGEST:
            return f"{duration} must be at most {_LONGEST}s"
        return None
