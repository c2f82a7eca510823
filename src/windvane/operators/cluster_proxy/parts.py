"""Pieces that the hub's objects and the agent's manifests have in common."""

from collections.abc import Iterable, Sequence

from windvane.kinds import core_v1 as core
from windvane.kinds import rbac_v1 as rbac

_RBAC = "rbac.authorization.k8s.io"

HARDENED = core.SecurityContext(
    capabilities=core.Capabilities(drop=("ALL",)),
    privileged=False,
    allow_privilege_escalation=False,
    run_as_non_root=True,
    read_only_root_filesystem=True,
)
POD_SECURITY = core.PodSecurityContext(run_as_non_root=True, seccomp_profile=core.SeccompProfile(type="RuntimeDefault"))


def rule(group: str, resources: Sequence[str], *verbs: str) -> rbac.PolicyRule:
    return rbac.PolicyRule(api_groups=(group,), resources=tuple(resources), verbs=verbs)


LEASES = rule("coordination.k8s.io", ["leases"], "*")
TOKEN_REVIEWS = rule("authentication.k8s.io", ["tokenreviews"], "create")
PORT_FORWARDING = (rule("", ["pods"], "get", "list", "watch"), rule("", ["pods/portforward"], "get", "create"))


def role_ref(kind: str, name: str) -> rbac.RoleRef:
    return rbac.RoleRef(api_group=_RBAC, kind=kind, name=name)


def subjects(*, users: Iterable[str] = (), groups: Iterable[str] = ()) -> tuple[rbac.Subject, ...]:
    """In a stable order, and without the groups that stand for anybody at all."""
    wanted = (("Group", {*groups} - {"", "system:authenticated", "system:unauthenticated"}), ("User", {*users} - {""}))
    return tuple(rbac.Subject(api_group=_RBAC, kind=kind, name=name) for kind, all_ in wanted for name in sorted(all_))


def mount(volume: str, path: str) -> core.VolumeMount:
    return core.VolumeMount(name=volume, mount_path=path, read_only=True)


def secret_volume(name: str, secret: str, *, mode: int | None = None) -> core.Volume:
    return core.Volume(name=name, secret=core.SecretVolumeSource(secret_name=secret, default_mode=mode))


def tolerations(given: Iterable[core.Toleration]) -> tuple[core.Toleration, ...]:
    """As the API server stores them, which is without empty strings."""
    return tuple(
        core.Toleration(
            key=each.key or None,
            operator=each.operator or None,
            value=each.value or None,
            effect=each.effect or None,
            toleration_seconds=each.toleration_seconds,
        )
        for each in given
    )
