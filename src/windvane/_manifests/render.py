"""All that deploys an operator, in an order in which it can be applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from windvane._manifests import companions
from windvane._manifests.deployment import deployment, files, service
from windvane._manifests.rbac import rbac
from windvane._manifests.validity import check
from windvane._manifests.webhooks import crds, webhook_configurations
from windvane._model.drafts import Json
from windvane._plan.plan import Plan

STANDARD_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


def manifests(plan: Plan, *, image: str, argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[Json]:
    """`argv` is what follows `windvane run` in the pod, and `env` adds to its environment. Raises `Error`."""
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": plan.namespace}}
    if issuer := plan.deployment.get("cert_manager"):
        plan = companions.certified(plan)
    documents = [
        None if plan.namespace in STANDARD_NAMESPACES else namespace,
        *crds(plan),
        *rbac(plan),
        files(plan),
        *(companions.certificates(plan, None if issuer is True else issuer) if issuer else ()),
        service(plan),
        deployment(plan, image=image, argv=argv, env=env or {}),
        companions.budget(plan) if plan.deployment.get("replicas", 1) > 1 else None,
        companions.monitor(plan) if plan.deployment.get("service_monitor") else None,
        # Last: until the operator runs they refuse what they cover, which may be among the objects above.
        *webhook_configurations(plan),
    ]
    present = [each for each in documents if each is not None]
    for each in present:
        check(each)
    return present


@dataclass(frozen=True)
class Install:
    """A plan, and what its pod is started with."""

    plan: Plan
    image: str
    argv: Sequence[str]
    env: Mapping[str, str]
    crd_annotations: Mapping[str, str] = field(default_factory=dict)

    def documents(self) -> list[Json]:
        documents = manifests(self.plan, image=self.image, argv=self.argv, env=self.env)
        for each in documents:
            if each["kind"] == "CustomResourceDefinition" and self.crd_annotations:
                each["metadata"]["annotations"] = {**each["metadata"].get("annotations", {}), **self.crd_annotations}
        return documents
