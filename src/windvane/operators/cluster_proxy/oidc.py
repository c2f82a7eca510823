"""The service proxy's OIDC arguments, from an AddOnDeploymentConfig's variables."""

from collections.abc import Iterator, Mapping, Sequence

import windvane as wv
from windvane.operators.cluster_proxy import embedded

_ISSUER_FLAG = "--oidc-issuer-url"
_ISSUER, _CLIENT = "oidcIssuerURL", "oidcClientID"
_RESERVED, _CLAIMS = "oidcReservedNamePrefixes", "oidcRequiredClaimsJSON"
_FLAGS = {  # in the order of the arguments
    _ISSUER: _ISSUER_FLAG,
    _CLIENT: "--oidc-client-id",
    "oidcUsernameClaim": "--oidc-username-claim",
    "oidcUsernamePrefix": "--oidc-username-prefix",
    "oidcGroupsClaim": "--oidc-groups-claim",
    "oidcGroupsPrefix": "--oidc-groups-prefix",
    _RESERVED: "--oidc-reserved-name-prefixes",
    "oidcSigningAlgs": "--oidc-signing-algs",
    _CLAIMS: "--oidc-required-claim",
    "oidcCAConfigMap": "--oidc-ca-configmap",
}
VARIABLES = frozenset(_FLAGS)


def values_of(flag: str, args: Sequence[str]) -> Iterator[str]:
    """What each `FLAG=VALUE` and `FLAG VALUE` among the arguments gives it."""
    for argument, following in zip(args, (*args[1:], ""), strict=False):
        name, equals, value = argument.partition("=")
        if name == flag:
            yield value if equals else following


def issuer(variables: Mapping[str, str], additional: Sequence[str]) -> str:
    """Empty if there is none. Raises `Terminal` if it is given more than once."""
    given = list(values_of(_ISSUER_FLAG, additional))
    if len(given) > 1:
        raise wv.Terminal(f"additionalServiceProxyArgs has {_ISSUER_FLAG} more than once")
    if given and variables.get(_ISSUER):
        raise wv.Terminal(f"the variable {_ISSUER} and {_ISSUER_FLAG} in additionalServiceProxyArgs exclude each other")
    return given[0] if given else variables.get(_ISSUER, "")


def arguments(variables: Mapping[str, str]) -> Iterator[str]:
    """Raises `Terminal` for a variable that cannot be used."""
    if bool(variables.get(_ISSUER)) != bool(variables.get(_CLIENT)):
        raise wv.Terminal(f"the variables {_ISSUER} and {_CLIENT} must be set together")
    if not variables.get(_ISSUER):
        return
    for name, flag in _FLAGS.items():
        if name == _RESERVED:
            yield f"{flag}={_reserved(variables)}"
        elif text := variables.get(name):
            yield from (f"{flag}={value}" for value in (_claims(text) if name == _CLAIMS else [text]))


def _reserved(variables: Mapping[str, str]) -> str:
    """An empty list is a choice, and not the default: it reserves nothing."""
    text = variables.get(_RESERVED, "system:")
    if text and not all(map(str.strip, text.split(","))):
        raise wv.Terminal(f"the variable {_RESERVED} has an empty item")
    return text


def _claims(text: str) -> list[str]:
    claims = embedded.strings(text, f"the variable {_CLAIMS}")
    if claims is None:
        raise wv.Terminal(f"the variable {_CLAIMS} must be a JSON object of strings, not null")
    if any(not name or "=" in name for name in claims):  # the argument would be read as another claim
        raise wv.Terminal(f"the variable {_CLAIMS} has a claim whose name is empty or holds '='")
    return [f"{name}={value}" for name, value in sorted(claims.items())]
