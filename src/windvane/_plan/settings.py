"""How the process runs: what the operator chose, overridden by the common flags."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from windvane._base.address import Address, parse_address
from windvane._base.errors import Error
from windvane._base.timeouts import Timeouts
from windvane._flags.common import Common
from windvane._plan.election import Election

_FLAGS = {"metrics": "--metrics-bind-address", "probes": "--health-probe-bind-address", "debug": "--debug-bind-address"}


@dataclass(kw_only=True)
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
        return self.cert_dir or Path(tempfile.gettempdir(), "k8s-webhook-server", "serving-certs")

    def choose(self, **chosen: Any) -> None:
        """Takes each value that is not None."""
        for name, value in chosen.items():
            if value is None:
                continue
            if name in (*_FLAGS, "webhooks"):
                try:
                    value = parse_address(value, default_host="127.0.0.1" if name == "debug" else "")
                except Error as error:
                    raise Error(f"{_FLAGS.get(name, 'the webhook address')}: {error}") from None
            setattr(self, name, value)

    def override(self, flags: Common) -> None:
        names = ("metrics", "probes", "debug", "cert_dir", "qps", "burst", "log_level", "log_format")
        self.choose(grace=flags.shutdown_grace, **{name: getattr(flags, name) for name in names})
        if flags.webhook_port is not None:
            host = self.webhooks[0] if self.webhooks else ""
            self.webhooks = None if flags.webhook_port < 0 else (host, flags.webhook_port)


def election_from(flags: Common, declared: dict[str, Any]) -> Election:
    """`declared` has the operator's choices, None where it made none."""
    given: dict[str, Any] = {
        "name": flags.lock_name,
        "namespace": flags.lock_namespace,
        "lock": flags.lock,
        "duration": flags.lease_duration,
        "renew_deadline": flags.renew_deadline,
        "retry": flags.retry_period,
    }
    return Election(**{name: value for each in (declared, given) for name, value in each.items() if value is not None})
