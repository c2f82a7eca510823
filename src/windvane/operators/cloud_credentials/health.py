"""From what is known about the operator to the four conditions of its ClusterOperator. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import windvane as wv
from windvane.operators.cloud_credentials import conditions
from windvane.operators.cloud_credentials.kinds import ClusterVersion, CredentialsRequest, OperatorCondition
from windvane.operators.cloud_credentials.modes import Mode
from windvane.operators.cloud_credentials.names import UPGRADEABLE_TO, WEBHOOK

GRACE = timedelta(minutes=5)

_WELL = {"Available": "True", "Degraded": "False", "Progressing": "False", "Upgradeable": "True"}

Finding = tuple[str, str, str]  # the condition that is not well, the reason and the message


@dataclass(frozen=True, kw_only=True)
class Webhook:
    exists: bool
    available: bool
    rolling: bool
    failing_since: datetime | None = None
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class Observed:
    now: datetime
    mode: Mode
    requests: Sequence[CredentialsRequest] = ()
    """Those that count."""
    webhook: Webhook | None = None
    """None unless it is wanted."""
    labels_missing: bool = False
    version_changed: bool = False
    missing_root: str = ""
    checks_upgrades: bool = False
    cluster_version: ClusterVersion | None = None
    upgradeable_to: str = ""


def assess(seen: Observed, old: Sequence[OperatorCondition]) -> tuple[OperatorCondition, ...]:
    """Of the findings about one condition, the first gives the reason."""
    found = {name: OperatorCondition(type=name, status=status, reason="AsExpected") for name, status in _WELL.items()}
    if seen.mode.manual:
        message = "Credentials are managed by hand"
        found["Available"] = wv.replace(found["Available"], reason="OperatorDisabledByAdmin", message=message)
    for name, reason, message in reversed([*_findings(seen), *_upgrade_findings(seen)]):
        status = "False" if _WELL[name] == "True" else "True"
        found[name] = OperatorCondition(type=name, status=status, reason=reason, message=message)
    if found["Degraded"].status == found["Progressing"].status == "True" and _is_upgrading(seen.cluster_version):
        found["Degraded"] = wv.replace(found["Degraded"], status="False", reason="UpgradeInProgress")
    since = {(each.type, each.status): each.last_transition_time for each in old}
    return tuple(
        wv.replace(each, last_transition_time=since.get((each.type, each.status)) or seen.now)
        for each in found.values()
    )


def next_change(seen: Observed) -> float | None:
    """The seconds until a failure outlasts its grace."""
    starts = [*map(_failing_since, seen.requests), seen.webhook.failing_since if seen.webhook else None]
    left = [(each + GRACE - seen.now).total_seconds() for each in starts if each is not None]
    return min((each + 1 for each in left if each >= 0), default=None)


def _findings(seen: Observed) -> Iterator[Finding]:
    total, webhook = len(seen.requests), seen.webhook
    failing = [since for since in map(_failing_since, seen.requests) if since is not None]
    done = sum(
        each.state.provisioned and each.state.last_sync_generation == each.metadata.generation for each in seen.requests
    )
    if seen.mode.reason:
        yield "Degraded", seen.mode.reason, seen.mode.obstacle
    if overdue := sum(seen.now - since > GRACE for since in failing):
        yield "Degraded", "CredentialsFailing", f"{overdue} of {total} credentials requests are failing to sync."
    if seen.version_changed:
        yield "Progressing", "VersionChanged", "The operator's version has changed"
    if seen.labels_missing:
        yield "Progressing", "LabelsMissing", "Secrets that old releases wrote are being labelled"
    if done < total:
        message = f"{done} of {total} credentials requests provisioned, {len(failing)} reporting errors."
        yield "Progressing", "Reconciling", message
    if webhook is None:
        return
    if webhook.failing_since is not None and seen.now - webhook.failing_since > GRACE:
        yield "Degraded", "StaticResourceReconcileFailed", webhook.problem
    if not webhook.exists:
        yield "Available", "DeploymentNotFound", f"The Deployment {WEBHOOK} does not exist"
    elif not webhook.available:
        yield "Available", "DeploymentUnavailable", f"The Deployment {WEBHOOK} has no available pod"
    if webhook.rolling:
        yield "Progressing", "Deploying", f"The Deployment {WEBHOOK} is rolling out"


def _upgrade_findings(seen: Observed) -> Iterator[Finding]:
    if not seen.checks_upgrades:
        return
    if seen.cluster_version is None:
        yield "Upgradeable", "ErrorDeterminingUpgradeable", "ClusterVersion version cannot be read"
        return
    completed = next((each for each in seen.cluster_version.status.history if each.state == "Completed"), None)
    if completed is None:
        return
    if (current := _release(completed.version)) is None:
        yield "Upgradeable", "ErrorDeterminingUpgradeable", f"The cluster's version {completed.version!r} is not one"
    elif (_release(seen.upgradeable_to) or current) > current:
        return
    elif seen.mode.manual:
        message = f"Update the credentials for the next release, then name it in CloudCredential's {UPGRADEABLE_TO}"
        yield "Upgradeable", "MissingUpgradeableAnnotation", message
    elif seen.missing_root:
        yield "Upgradeable", "MissingRootCredential", f"An upgrade needs {seen.missing_root}"


def _failing_since(request: CredentialsRequest) -> datetime | None:
    failures = conditions.true(request.state, *conditions.FAILURES)
    times = [each.last_transition_time or request.metadata.creation_timestamp for each in failures]
    return min(filter(None, times), default=None)


def _is_upgrading(version: ClusterVersion | None) -> bool:
    reported = version.status.conditions if version else ()
    return any((each.type, each.status) == ("Progressing", "True") for each in reported)


def _release(version: str) -> tuple[int, int] | None:
    parts = re.fullmatch(r"v?([0-9]{1,9})(?:\.([0-9]{1,9})(?:\.[0-9]+(?:[-+]\S+)?)?)?", version.strip())
    return (int(parts[1]), int(parts[2] or 0)) if parts else None
