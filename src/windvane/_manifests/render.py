"""All that deploys an operator, in an order in which it can be applied."""

from collections.abc import Mapping, Sequence

from windvane._manifests.deployment import deployment, files, service
from windvane._manifests.rbac import rbac
from windvane._manifests.schema import Json
from windvane._manifests.webhooks import crds, webhook_configurations
from windvane._plan.plan import Plan

__all__ = ["crds", "manifests", "rbac", "webhook_configurations"]

_STANDARD_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


def manifests(plan: Plan, *, image: str, argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[Json]:
    """`argv` is what follows `windvane run` in the pod, and `env` adds to its environment. Raises `Error`."""
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": plan.namespace}}
    documents = [
        None if plan.namespace in _STANDARD_NAMESPACES else namespace,
        *crds(plan),
        *rbac(plan),
        files(plan),
        service(plan),
        deployment(plan, image=image, argv=argv, env=env or {}),
        # Last: until the operator runs they refuse what they cover, which may be among the objects above.
        *webhook_configurations(plan),
    ]
    return [each for each in documents if each is not None]
