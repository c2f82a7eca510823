"""The forms that Kubernetes allows for names, after RFC 1123, and for the paths of groups."""

import re

LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
DOMAIN = rf"{LABEL}(?:\.{LABEL})*"


def prefix(api_version: str) -> str:
    """Where the API server serves a group's version."""
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def is_dns_label(text: str) -> bool:
    """Whether `text` can name a namespace or a container: up to 63 lower-case letters, digits and inner dashes."""
    return len(text) <= 63 and re.fullmatch(LABEL, text) is not None


def is_dns_subdomain(text: str) -> bool:
    """Whether `text` can name most objects, such as a Secret: up to 253 characters, in labels joined by dots."""
    return len(text) <= 253 and re.fullmatch(DOMAIN, text) is not None
