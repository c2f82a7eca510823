"""Admission and conversion webhooks, as they are declared."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from msgspec import Struct

from windvane._base.errors import Error
from windvane._base.names import DOMAIN, is_dns_subdomain
from windvane._model.meta import Resource, definer
from windvane._model.selectors import LabelSelector

CONVERSION_PATH = "/convert"
OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")


class Registration(TypedDict, total=False):
    """The keywords of `Manager.validate` and `Manager.mutate`."""

    name: str
    """The webhook's name in its configuration. By default, `FUNCTION.OPERATOR.windvane.local`."""
    operations: Sequence[Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]]
    """Default: `('CREATE', 'UPDATE')`."""
    failure_policy: Literal["Fail", "Ignore"]
    """What the API server does if it gets no verdict. Default: `'Fail'`."""
    timeout: float
    """How long the API server waits. The handler is cancelled a little earlier. Default: `10`."""
    configuration_labels: Mapping[str, str]
    """Labels for the webhook's configuration object. Default: `{}`."""
    namespace_selector: LabelSelector
    """By default, every namespace matches."""
    object_selector: LabelSelector
    """By default, every object matches."""


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """A handler, and what its registration says."""

    model: type[Resource]
    path: str
    handler: Callable[[Any], Awaitable[Any]]
    mutating: bool
    name: str
    operations: tuple[str, ...] = ("CREATE", "UPDATE")
    failure_policy: str = "Fail"
    timeout: float = 10
    configuration_labels: Mapping[str, str] = field(default_factory=dict)
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None

    def __post_init__(self) -> None:
        # The API server's rules for a webhook behind a Service. One that is registered by URL would escape them.
        if not re.fullmatch(rf"/|(/{DOMAIN})+/?", self.path):
            raise Error(f"webhook path {self.path!r} must start with / and be of lower-case letters, digits and dashes")
        if not is_dns_subdomain(self.name) or self.name.count(".") < 2:
            raise Error(f"webhook {self.path}: the name {self.name!r} must be a domain such as guard.example.com")
        for selector in (self.namespace_selector, self.object_selector):
            if not isinstance(selector, LabelSelector | None):
                raise Error(f"webhook {self.path}: a selector is a LabelSelector, not a {type(selector).__name__}")
        if not self.operations or not set(self.operations) <= {*OPERATIONS, "*"}:
            raise Error(f"webhook {self.path}: operations must be some of {', '.join(OPERATIONS)}")
        if self.failure_policy not in ("Fail", "Ignore"):
            raise Error(f"webhook {self.path}: failure_policy must be Fail or Ignore, not {self.failure_policy!r}")
        if not 1 <= self.timeout <= 30:
            raise Error(f"webhook {self.path}: timeout must be from 1 to 30 seconds, not {self.timeout}")


class Conversion(Struct, frozen=True):
    """One direction between two versions of a kind."""

    source: type[Resource]
    target: type[Resource]
    handler: Callable[[Any], Awaitable[Any]]

    def __post_init__(self) -> None:
        source, target = self.source.KIND, self.target.KIND
        if str(source) != str(target) or source.version == target.version:
            raise Error(f"convert: {self.source.__name__} and {self.target.__name__} must be two versions of one kind")
        for model in (self.source, self.target):
            # What a slim model leaves out would be lost for good in storage.
            if not model.KIND.define or definer(model) is not model:
                raise Error(f"convert: {model.__name__} must be the whole definition, with its own Kind(define=True)")


def route(conversions: Sequence[Conversion], kind: str, source: str, target: str) -> list[Conversion]:
    """The shortest chain from one apiVersion of a kind to another. Raises `Error` if there is none."""
    chains: dict[str, list[Conversion]] = {source: []}
    for version in (frontier := [source]):
        for each in conversions:
            start, end = each.source.KIND, each.target.KIND.api_version
            if (start.name, start.api_version) == (kind, version) and end not in chains:
                chains[end] = [*chains[version], each]
                frontier.append(end)
    if target not in chains:
        raise Error(f"nothing converts a {kind} from {source} to {target}: declare it with mgr.convert")
    return chains[target]
