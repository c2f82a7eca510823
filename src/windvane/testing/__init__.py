"""Test operators against a real etcd and kube-apiserver. Needs the extra `windvane[testing]`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windvane._client.cluster import Write as Write
    from windvane._local.accounts import Account as Account
    from windvane._local.admin import Json as Json
    from windvane._local.etcd import Etcd as Etcd
    from windvane._local.host import free_port as free_port
    from windvane._local.waiting import until as until
    from windvane.testing._faults import Fault as Fault
    from windvane.testing._faults import Selection as Selection
    from windvane.testing._placement import Placement as Placement
    from windvane.testing._plane import Manifests as Manifests
    from windvane.testing._plane import Plane as Plane
    from windvane.testing._process import Process as Process
    from windvane.testing._relay import Relay as Relay
    from windvane.testing._running import Running as Running
    from windvane.testing._wire import Request as Request

# Names load on first use, because pytest imports this package, for its plugin, in every run.
_HOMES = {
    "Account": "_local.accounts",
    "Etcd": "_local.etcd",
    "Fault": "testing._faults",
    "Json": "_local.admin",
    "Manifests": "testing._plane",
    "Placement": "testing._placement",
    "Plane": "testing._plane",
    "Process": "testing._process",
    "Relay": "testing._relay",
    "Request": "testing._wire",
    "Running": "testing._running",
    "Selection": "testing._faults",
    "Write": "_client.cluster",
    "free_port": "_local.host",
    "until": "_local.waiting",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"windvane.{_HOMES[name]}"), name)
