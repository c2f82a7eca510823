"""The names and labels by which an operator's objects refer to each other."""

from dataclasses import dataclass
from typing import Any, Self

from windvane._base.errors import Error
from windvane._base.names import is_dns_label
from windvane._plan.plan import Plan

NAME_LABEL = "app.kubernetes.io/name"


@dataclass(frozen=True)
class Names:
    namespace: str
    deployment: str
    account: str
    service: str
    selector: dict[str, str]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        name = plan.deployment.get("name", plan.name)
        account, service = plan.deployment.get("service_account", name), plan.deployment.get("service", name)
        for what, text in (("namespace", plan.namespace), ("name", name), ("service", service)):
            if not is_dns_label(text):
                raise Error(f"the {what} {text!r} must be lower-case letters, digits and dashes, at most 63")
        return cls(plan.namespace, name, account, service, dict(plan.deployment.get("labels") or {NAME_LABEL: name}))

    @property
    def labels(self) -> dict[str, str]:
        return {NAME_LABEL: self.deployment, **self.selector}

    @property
    def shared(self) -> str:
        """For objects outside the operator's namespace, so that a second install does not take over the first's."""
        return f"{self.deployment}.{self.namespace}"

    def object(self, api_version: str, kind: str, name: str, namespace: str | None, **rest: Any) -> dict[str, Any]:
        metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": self.labels}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}
