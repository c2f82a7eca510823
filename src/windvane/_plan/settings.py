"""How the process runs: what the operator chose, overridden by the common flags."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from windvane._base.address import Address, parse_address
from windvane._base.errors import Error
from windvane._base.timeouts import Timeouts
from windvane._flags.common import Common
from windvane._plan.election import Election

PORT_FLAGS = {"metrics": "metrics-bind-address", "probes": "health-probe-bind-address", "debug": "debug-bind-address"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An address of None is off. The webhook port opens only if there is a webhook."""

    namespace: str | None = None
    metrics: Address | None = None
    probes: Address | None = None
    debug: Address | None = None
    webhooks: Address | None = ("", 9443)
    cert_dir: Path | None = None
    qps: float = 0
    burst: int = 0
    grace: float = 20
    log_level: str | None = None
    log_format: str | None = None
    log_file: str | None = None
    timeouts: Timeouts = field(default_factory=Timeouts)

    def certificates(self) -> Path:
        import tempfile

        return self.cert_dir or Path(tempfile.gettempdir(), "k8s-webhook-server", "serving-certs")

    def listening(self, **addresses: str | None) -> Self:
        """With each `[host]:port` that is given. Raises `Error`."""
        parsed: dict[str, Any] = {}
        for name, text in _given(**addresses).items():
            try:
                parsed[name] = parse_address(text, default_host="127.0.0.1" if name == "debug" else "")
            except Error as error:
                what = f"--{PORT_FLAGS[name]}" if name in PORT_FLAGS else "the webhook address"
                raise Error(f"{what}: {error}") from None
        return replace(self, **parsed)

    def updated(self, **values: object) -> Self:
        """With each value that is not None."""
        return replace(self, **_given(**values))

    def under(self, flags: Common) -> Self:
        settings = self.listening(metrics=flags.metrics, probes=flags.probes, debug=flags.debug)
        settings = settings.updated(cert_dir=flags.cert_dir, qps=flags.qps, burst=flags.burst)
        settings = settings.updated(grace=flags.shutdown_grace, log_level=flags.log_level, log_format=flags.log_format)
        if (port := flags.webhook_port) is None:
            return settings
        return replace(settings, webhooks=None if port < 0 else (self.webhooks[0] if self.webhooks else "", port))


class Candidacy(Struct, frozen=True):
    """The arguments of `Manager.elect`. They are checked only as an `Election`, since a flag may yet correct them."""

    name: str | None = None
    enabled: bool = False
    namespace: str | None = None
    lock: str | None = None
    duration: float | None = None
    renew_deadline: float | None = None
    retry: float | None = None
    shards: int = 0

    def under(self, flags: Common, name: str, namespace: str) -> Election | None:
        """`name` and `namespace` are the operator's own. Raises `Error`."""
        if not (self.enabled if flags.leader_elect is None else flags.leader_elect):
            return None
        return Election(
            name=(self.name or name) if flags.lock_name is None else flags.lock_name,
            namespace=flags.lock_namespace or self.namespace or namespace,
            **_given(
                lock=flags.lock or self.lock,
                duration=flags.lease_duration or self.duration,
                renew_deadline=flags.renew_deadline or self.renew_deadline,
                retry=flags.retry_period or self.retry,
                shards=self.shards,
            ),
        )


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
