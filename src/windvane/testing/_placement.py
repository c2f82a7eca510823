"""Where and as whom the test kit runs an operator."""

from typing import TypedDict

from windvane._base.address import Address, show
from windvane._local.accounts import Account
from windvane._plan.plan import Plan
from windvane.testing._relay import Relay


class Placement(TypedDict, total=False):
    """The keywords that `Plane.run` and `Plane.spawn` share."""

    namespace: str | None
    """The operator's own. Default: `None`."""
    service_account: Account | None
    """An account to run as, in place of one with the declared roles. Default: `None`."""
    via: Relay | None
    """A relay to connect through. Default: `None`."""
    crds: bool
    """Whether to install its CRDs. Default: `True`."""
    webhooks: bool
    """Whether to register its webhooks. Default: `True`."""
    check_models: bool
    """Whether to check its models against the server's schemas. Default: `True`."""


def addresses(plan: Plan, bound: dict[str, Address | None]) -> dict[str, str]:
    """`host:port` by name. The ports of `Manager.serve` are `serve`, `serve-2` and so on."""
    served = {f"serve-{n}".removesuffix("-1"): server.address for n, server in enumerate(plan.servers, 1)}
    return {
        name: show(("127.0.0.1" if address[0] in ("", "0.0.0.0", "::") else address[0], address[1]))
        for name, address in {**bound, **served}.items()
        if address is not None
    }
