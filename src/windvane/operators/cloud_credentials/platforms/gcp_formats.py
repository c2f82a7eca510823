"""GCP without I/O: what a request says, and the ids, bindings and files that follow from it."""

import json
import re
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials.platforms.base import Content, Data, joined, random_suffix
from windvane.operators.cloud_credentials.platforms.keys import State

FILE = "service_account.json"

TO_PASS_THROUGH = frozenset(["resourcemanager.projects.get", "serviceusage.services.list", "iam.roles.get"])
TO_MINT = TO_PASS_THROUGH | {
    "iam.serviceAccountKeys.create",
    "iam.serviceAccountKeys.delete",
    "iam.serviceAccounts.create",
    "iam.serviceAccounts.delete",
    "iam.serviceAccounts.get",
    "resourcemanager.projects.getIamPolicy",
    "resourcemanager.projects.setIamPolicy",
}

_UNIVERSE = "googleapis.com"
_ROLE = re.compile(r"((projects|organizations)/\w[\w.:-]*/)?roles/\w[\w.-]*", re.ASCII)
_EMAIL = re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII)
_AUDIENCE = re.compile(
    r"//iam\.googleapis\.com/projects/[0-9]+/locations/global/workloadIdentityPools/[^/\s]+/providers/[^/\s]+"
)


class Spec(wv.Model):
    predefined_roles: tuple[str, ...] = ()
    permissions: tuple[str, ...] = ()
    skip_service_check: bool = False
    service_account_email: str = ""
    audience: str = ""


def file_in(held: Data) -> Mapping[str, Any] | None:
    """A credentials file of any type, if that is what the Secret holds."""
    try:
        file = json.loads(held.get(FILE, b""))
    except (ValueError, RecursionError):
        return None
    return file if isinstance(file, dict) else None


def key_in(held: Data) -> Mapping[str, str] | None:
    """A service account's key file, if that is what the Secret holds."""
    key = {name: value for name, value in (file_in(held) or {}).items() if isinstance(value, str)}
    return key if all(key.get(name) for name in ("client_email", "private_key", "private_key_id")) else None


def has_private_key(key: Mapping[str, str]) -> bool:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        # Testing the primes would hold up the event loop, for each Secret.
        load_pem_private_key(key["private_key"].encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return True


def universe_of(file: Mapping[str, Any]) -> str | None:
    """None unless it is a domain, since it goes into hosts' names."""
    domain = file.get("universe_domain") or _UNIVERSE
    return domain if isinstance(domain, str) and wv.is_dns_subdomain(domain) else None


def key_state(listed: Mapping[str, Any]) -> State:
    if listed.get("disabled"):
        return "off"
    # Both are RFC 3339 in UTC, so they sort as text.
    return "expired" if listed.get("validBeforeTime", "9") < f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}" else "active"


def role_name(name: str) -> str:
    """It goes into a URL, so it must be a role's name and nothing else."""
    if not _ROLE.fullmatch(name):
        raise wv.Error(f"{name!r} is not the name of a role, such as roles/storage.admin")
    return name


def account_id(cluster: str, request: str) -> str:
    name = re.sub(r"[^a-z0-9]", "-", joined(cluster[:12], request[:11], random_suffix()).lower())
    return name if name[0].isalpha() else f"c{name[1:]}"  # Google wants a letter first


def email(account: str, project: str) -> str:
    return f"{account}@{'.'.join(reversed(project.split(':')))}.iam.gserviceaccount.com"


def role_id(project: str, request: str) -> str:
    project, request = (re.sub(r"[^A-Za-z0-9]", "", each) for each in (project, request))
    return f"{project[:32]}_{request[:31]}"


def title(owner: str, request: str) -> str:
    return joined(owner[:50], request[:49])


def services(permissions: Iterable[str]) -> set[str]:
    prefixes = {each.partition(".")[0] for each in permissions}
    return {f"{'cloudresourcemanager' if each == 'resourcemanager' else each}.{_UNIVERSE}" for each in prefixes}


def bound(policy: Mapping[str, Any], address: str, roles: Set[str]) -> dict[str, Any] | None:
    """The policy with the account in exactly these roles, or None if it is already. Conditional bindings stay."""
    member, missing, bindings = f"serviceAccount:{address}", set(roles), []
    for binding in policy.get("bindings", ()):
        if "condition" not in binding:
            # Google renames a deleted account's entries, and they would stay for weeks.
            members = [each for each in binding.get("members", ()) if not each.startswith(f"deleted:{member}?")]
            if binding["role"] not in roles:
                members = [each for each in members if each != member]
            elif binding["role"] in missing and member not in members:
                members.append(member)
            missing.discard(binding["role"])
            if members != binding.get("members", []):
                if not members:
                    continue
                binding = {**binding, "members": members}
        bindings.append(binding)
    bindings += [{"role": role, "members": [member]} for role in sorted(missing)]
    return None if bindings == policy.get("bindings", []) else {**policy, "bindings": bindings, "version": 3}


def external_account(spec: Spec, path: str, universe: str) -> Content:
    if not _EMAIL.fullmatch(spec.service_account_email):
        raise wv.Error("serviceAccountEmail is not an email address")
    if not _AUDIENCE.fullmatch(spec.audience):
        form = "//iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER"
        raise wv.Error(f"audience must have the form {form}")
    domain = universe or _UNIVERSE
    account = f"https://iamcredentials.{domain}/v1/projects/-/serviceAccounts/{spec.service_account_email}"
    file = {
        "type": "external_account",
        "audience": spec.audience,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"https://sts.{domain}/v1/token",
        "service_account_impersonation_url": f"{account}:generateAccessToken",
        "credential_source": {"file": path, "format": {"type": "text"}},
        **({} if domain == _UNIVERSE else {"universe_domain": domain}),
    }
    return Content({FILE: json.dumps(file, indent=2).encode()})
