"""Which security groups a pod is to have."""

import logging
from collections.abc import Mapping

import windvane as wv
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.vpc_resources.kinds import Pod, SecurityGroupPolicy, ServiceAccount, slim_account

log = logging.getLogger("windvane.vpc-resources")


def flaw(policy: SecurityGroupPolicy) -> str | None:
    """Why the policy can match no pod, if so."""
    spec = policy.spec
    if spec is None or (spec.pod_selector is None and spec.service_account_selector is None):
        return "it has no selector"
    if spec.security_groups is None or not spec.security_groups.group_ids:
        return "it has no security groups"
    try:
        for selector in (spec.pod_selector, spec.service_account_selector):
            _allows(selector, {})
    except wv.Error as error:
        return str(error)
    return None


def _allows(selector: LabelSelector | None, labels: Mapping[str, str] | None) -> bool:
    return selector is None or (labels is not None and selector.matches(labels))


class Policies:
    def __init__(self, mgr: wv.Manager) -> None:
        self._policies = mgr.cache(SecurityGroupPolicy, optional="unserved")
        self._accounts = mgr.cache(ServiceAccount, "get", metadata_only=True, trim=slim_account)

        @mgr.controller(self._policies.keys())
        async def policies(key: wv.Key) -> None:
            if (policy := await self._policies.get(key)) and (reason := flaw(policy)):
                log.warning("SecurityGroupPolicy %s matches no pod: %s", key, reason)

    async def groups(self, pod: Pod) -> list[str]:
        """In order of policy name. The pod must have its labels. Raises `Error` if it cannot be decided."""
        policies = await self._policies.list(namespace=pod.metadata.namespace, skip_invalid=True)
        specs = [each.spec for each in policies if each.spec is not None and flaw(each) is None]
        specs = [each for each in specs if _allows(each.pod_selector, pod.metadata.labels)]
        if any(each.service_account_selector is not None for each in specs):
            labels = await self._account_labels(pod)
            specs = [each for each in specs if _allows(each.service_account_selector, labels)]
        lists = (each.security_groups.group_ids for each in specs if each.security_groups is not None)
        return list(dict.fromkeys(group for each in lists for group in each))

    async def _account_labels(self, pod: Pod) -> Mapping[str, str] | None:
        if not pod.spec.service_account_name:
            return None
        key = wv.Key(pod.metadata.namespace, pod.spec.service_account_name)
        # An account and its first pod are often created together.
        account = await self._accounts.get(key) or await self._accounts.live.get(key)
        return None if account is None else account.metadata.labels
