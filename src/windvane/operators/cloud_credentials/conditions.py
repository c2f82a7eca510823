"""A request's conditions. One is added only when it is true; afterwards it turns false and stays."""

from datetime import UTC, datetime
from typing import NamedTuple

import windvane as wv
from windvane.operators.cloud_credentials.kinds import RequestCondition, RequestStatus

_LONGEST_MESSAGE = 1024


class Type(NamedTuple):
    name: str
    reason: str
    cleared_reason: str
    cleared_message: str


MISSING_NAMESPACE = Type("MissingTargetNamespace", "NamespaceMissing", "NamespaceExists", "the target namespace exists")
INSUFFICIENT = Type(
    "InsufficientCloudCreds", "CloudCredsInsufficient", "CloudCredsSufficient", "the root credential is not at fault"
)
PROVISION_FAILURE = Type(
    "CredentialsProvisionFailure", "CredentialsProvisionFailure", "CredentialsProvisionSuccess", "no longer failing"
)
DEPROVISION_FAILURE = Type(
    "CredentialsDeprovisionFailure", "CloudCredDeprovisionFailure", "CloudCredDeprovisionSuccess", "deprovisioned"
)
IGNORED = Type("Ignored", "InfrastructureMismatch", "InfrastructureMatch", "no longer for another platform")
ORPHANED = Type("OrphanedCloudResource", "CloudResourceOrphaned", "CloudResourceCleaned", "no longer reported")
STALE = Type("StaleCredentials", "CredentialsNoLongerRequired", "", "")

FAILURES = (MISSING_NAMESPACE, INSUFFICIENT, PROVISION_FAILURE, DEPROVISION_FAILURE)
ALL = (*FAILURES, IGNORED, ORPHANED, STALE)
_OUTCOMES = (INSUFFICIENT, PROVISION_FAILURE, ORPHANED)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def true(status: RequestStatus, *types: Type) -> list[RequestCondition]:
    names = {each.name for each in types}
    return [each for each in status.conditions if each.status == "True" and each.type in names]


def raised(status: RequestStatus, which: Type, message: str) -> RequestStatus:
    return _with(status, which.name, "True", which.reason, message[:_LONGEST_MESSAGE])


def cleared(status: RequestStatus, *types: Type) -> RequestStatus:
    for each in types:
        if true(status, each):
            status = _with(status, each.name, "False", each.cleared_reason, each.cleared_message)
    return status


def outcome(status: RequestStatus, which: Type | None, message: str = "") -> RequestStatus:
    """How an attempt to provision ended: None is success."""
    status = cleared(status, *(each for each in _OUTCOMES if each != which))
    status = wv.replace(status, provisioned=which in (None, ORPHANED))
    return status if which is None else raised(status, which, message)


def ignored(status: RequestStatus, platform: str) -> RequestStatus:
    message = f"CredentialsRequest is not for platform {platform}"
    present = {each.type for each in status.conditions}
    for each in FAILURES:
        if each.name in present:
            status = _with(status, each.name, "False", IGNORED.reason, message)
    return raised(status, IGNORED, message)


def _with(status: RequestStatus, name: str, value: str, reason: str, message: str) -> RequestStatus:
    """The times move only with a change, or every retry would write."""
    old = wv.find_condition(status.conditions, name)
    if old is not None and (old.status, old.reason, old.message) == (value, reason, message):
        return status
    new = RequestCondition(type=name, status=value, reason=reason, message=message, last_probe_time=now())
    return wv.replace(status, conditions=wv.set_condition(status.conditions, new))
