"""All that an operator's `setup` and its command line decided about the process."""

import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from windvane._base.address import Address
from windvane._flags.common import Common
from windvane._model.meta import Kind, Resource
from windvane._model.selectors import Terms
from windvane._plan.access import Rule
from windvane._plan.deployment import Deployment
from windvane._plan.election import Election
from windvane._plan.settings import Settings
from windvane._plan.webhooks import Conversion, Webhook


class Use(Struct, frozen=True):
    """One use of a model. That of a handle also says which objects it addresses."""

    model: type[Resource]
    by: Literal["api", "cache", "webhook"]
    optional: bool = False  # a cluster may lack the kind
    namespace: str | None = None
    name: str | None = None
    labels: Terms = ()
    fields: Terms = ()


@dataclass(frozen=True)
class Server:
    """The arguments of `Manager.serve`."""

    address: Address
    routes: Mapping[str, Callable[..., Awaitable[object]]]
    cert_dir: Path | None = None
    tls: Callable[[ssl.SSLContext], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """To run an operator on other ports or with other timeouts, derive another plan. Mounts add nothing to it."""

    name: str
    namespace: str
    flags: Common  # as given; `settings` and `election` already take them into account
    settings: Settings
    election: Election | None
    has_leader_work: bool  # a controller or a task that two replicas must not both run
    rules: tuple[Rule, ...]
    uses: tuple[Use, ...]
    webhooks: tuple[Webhook, ...]
    conversions: tuple[Conversion, ...]
    servers: tuple[Server, ...]
    deployment: Deployment
    finalizers: tuple[tuple[Kind, frozenset[str]], ...] = ()  # of its reconcilers, the old names included
    place: Callable[[Address], Address] = lambda address: address  # where a port that is opened later really listens

    @property
    def models(self) -> list[type[Resource]]:
        """Each once, in the order of their first use."""
        return list(dict.fromkeys(use.model for use in self.uses))

    @property
    def namespaces(self) -> list[str]:
        """Those that must exist for its account and its roles."""
        return sorted({self.namespace, *(rule.namespace for rule in self.rules if rule.namespace)})

    @property
    def webhook_address(self) -> Address | None:
        """None if it has no webhook, or the port is turned off."""
        return self.settings.webhooks if self.webhooks or self.conversions else None
