"""The KubeControllersConfiguration merged with the environment, which wins, and the status that shows it. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, TypeVar

import windvane as wv
from windvane.operators.calico.options import LEVELS, Options, is_true
from windvane.operators.calico.values import Json, items, section, text

T = TypeVar("T")

# Each controller's name in ENABLED_CONTROLLERS, and its key in the object.
_KEYS = {"policy": "policy", "profile": "namespace", "serviceaccount": "serviceAccount"}
_KEYS |= {"workloadendpoint": "workloadEndpoint", "node": "node", "loadbalancer": "loadBalancer"}
_PERIODIC = ("policy", "profile", "serviceaccount", "workloadendpoint")
_SWITCH = {"Enabled": True, "Disabled": False}

NEW: Json = {
    "logSeverityScreen": "Info",
    "healthChecks": "Enabled",
    "etcdV3CompactionPeriod": "10m0s",
    "prometheusMetricsPort": 9094,
    "controllers": {
        **{_KEYS[name]: {"reconcilerPeriod": "5m0s"} for name in _PERIODIC},
        "loadBalancer": {"assignIPs": "AllServices"},
        "migration": {"policyNameMigrator": "Enabled"},
        "node": {
            "reconcilerPeriod": "5m0s",
            "syncLabels": "Enabled",
            "leakGracePeriod": "15m0s",
            "hostEndpoint": {"autoCreate": "Disabled", "createDefaultHostEndpoint": "Enabled"},
        },
    },
}


class Template(wv.Model):
    generate_name: str = ""
    node_selector: str = ""
    interface_cidrs: tuple[str, ...] = wv.field(default=(), name="interfaceCIDRs")
    interface_pattern: str = ""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}


class HostEndpoints(NamedTuple):
    enabled: bool = False
    default: bool = True
    templates: tuple[Template, ...] = ()
    unknown: bool = False  # the settings cannot be read, so no endpoint may be deleted for them


@dataclass(frozen=True, kw_only=True)
class Settings:
    controllers: tuple[str, ...]
    level: str  # as the status shows it
    health: bool
    compaction: timedelta
    periods: Mapping[str, timedelta]  # between sweeps of etcd, by controller
    sync_labels: bool
    grace: timedelta
    host_endpoints: HostEndpoints
    requested_only: bool
    renames_policies: bool
    metrics_port: int
    debug_port: int


def merge(spec: Json | None, options: Options) -> tuple[Settings, list[str]]:
    """The settings, and what did not parse and so has its default. `spec` is `None` if it cannot be read at all."""
    read = _Reader(spec or {})
    listed = tuple(name for name, key in _KEYS.items() if isinstance(section(spec, "controllers").get(key), dict))
    controllers = listed if options.controllers is None else options.controllers
    node, usual = ("controllers", "node"), timedelta(minutes=5)
    periods = {name: ("controllers", _KEYS[name], "reconcilerPeriod") for name in _PERIODIC}
    level = (options.log_level or text(spec, "logSeverityScreen")).lower()
    renames = read.choice(("controllers", "migration", "policyNameMigrator"), _SWITCH, spec is not None)
    assign = {"AllServices": False, "RequestedServicesOnly": True}
    settings = Settings(
        controllers=tuple(name for name in controllers if name in options.possible),
        level={"trace": "Debug", "warn": "Warning"}.get(level, level.capitalize()) if level in LEVELS else "Info",
        health=read.switch(options.health_enabled, ("healthChecks",)),
        compaction=read.duration(options.compaction_period, ("etcdV3CompactionPeriod",), timedelta(minutes=10)),
        periods={name: read.duration(options.sweep_period, periods.get(name, ()), usual) for name in _KEYS},
        sync_labels=not options.kubernetes and read.switch(options.sync_node_labels, (*node, "syncLabels")),
        grace=read.duration("", (*node, "leakGracePeriod"), timedelta()),
        host_endpoints=HostEndpoints(options.auto_host_endpoints.lower() == "enabled")
        if options.auto_host_endpoints
        else read.host_endpoints((*node, "hostEndpoint"), unknown=spec is None),
        requested_only=read.choice(("controllers", "loadBalancer", "assignIPs"), assign, False),
        renames_policies=renames and options.does_all_of_upstreams,
        metrics_port=read.port("prometheusMetricsPort"),
        debug_port=read.port("debugProfilePort"),
    )
    return settings, read.problems


def status_of(settings: Settings, options: Options) -> Json:
    endpoints = settings.host_endpoints
    automatic: Json = {"autoCreate": _word(endpoints.enabled), "createDefaultHostEndpoint": _word(endpoints.default)}
    shown: Json = {name: {"reconcilerPeriod": go_duration(settings.periods[name])} for name in _PERIODIC}
    shown["loadbalancer"] = {"assignIPs": "RequestedServicesOnly" if settings.requested_only else "AllServices"}
    shown["node"] = {
        "syncLabels": _word(settings.sync_labels),
        "leakGracePeriod": go_duration(settings.grace),
        "hostEndpoint": automatic | ({"templates": [*wv.to_json(endpoints.templates)]} if endpoints.templates else {}),
    }
    controllers = {_KEYS[name]: shown[name] for name in settings.controllers}
    variables = {
        "ENABLED_CONTROLLERS": options.enabled,
        "LOG_LEVEL": options.log_level,
        "HEALTH_ENABLED": options.health_enabled,
        "COMPACTION_PERIOD": options.compaction_period,
        "RECONCILER_PERIOD": options.sweep_period,
    }
    if "node" in settings.controllers:
        variables["AUTO_HOST_ENDPOINTS"] = options.auto_host_endpoints
        variables |= (
            {"DATASTORE_TYPE": "kubernetes"} if options.kubernetes else {"SYNC_NODE_LABELS": options.sync_node_labels}
        )
    running = {
        "logSeverityScreen": settings.level,
        "healthChecks": _word(settings.health),
        "etcdV3CompactionPeriod": go_duration(settings.compaction),
        "controllers": controllers | {"migration": {"policyNameMigrator": _word(settings.renames_policies)}},
    }
    given = {name: value for name, value in variables.items() if value}
    return {"runningConfig": running} | ({"environmentVars": given} if given else {})


def go_duration(duration: timedelta) -> str:
    """As Go prints it."""

    def decimal(number: int, places: int) -> str:
        return f"{number // 10**places}.{number % 10**places:0{places}}".rstrip("0").removesuffix(".")

    micro = duration // timedelta(microseconds=1)
    if 0 < micro < 10**6:
        return f"{micro}µs" if micro < 1000 else f"{decimal(micro, 3)}ms"
    minutes, rest = divmod(micro, 60 * 10**6)
    hours = f"{minutes // 60}h" if minutes >= 60 else ""
    return f"{hours}{f'{minutes % 60}m' if minutes else ''}{decimal(rest, 6)}s"


def _word(enabled: bool) -> str:
    return "Enabled" if enabled else "Disabled"


class _Reader:
    """`given` is a variable's text, which has been checked already."""

    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self.problems: list[str] = []

    def duration(self, given: str, path: tuple[str, ...], default: timedelta) -> timedelta:
        value = given or (self._at(path) if path else None)
        try:
            return default if value is None else wv.parse_duration(str(value))
        except ValueError:
            return self._refuse(path, "a duration such as 15m", default)

    def switch(self, given: str, path: tuple[str, ...]) -> bool:
        return is_true(given) if given else self.choice(path, _SWITCH, True)

    def choice(self, path: tuple[str, ...], choices: Mapping[str, bool], default: bool) -> bool:
        if (value := self._at(path)) is None:
            return default
        return (
            choices[value]
            if isinstance(value, str) and value in choices
            else self._refuse(path, " or ".join(choices), default)
        )

    def port(self, name: str) -> int:
        value = self._at((name,)) or 0
        return value if type(value) is int and 0 <= value < 65536 else self._refuse((name,), "a port", 0)

    def host_endpoints(self, path: tuple[str, ...], *, unknown: bool) -> HostEndpoints:
        before = len(self.problems)
        enabled = self.choice((*path, "autoCreate"), _SWITCH, False)
        default = self.choice((*path, "createDefaultHostEndpoint"), _SWITCH, True)
        listed = [
            {k: v for k, v in section(each).items() if v is not None} for each in items(self._spec, *path, "templates")
        ]
        try:
            templates = tuple(wv.from_json(each, Template) for each in listed)
        except wv.Error as error:
            self.problems.append(f"{'.'.join(path)}.templates: {error}")
            templates = ()
        return HostEndpoints(enabled, default, templates, unknown or len(self.problems) > before)

    def _at(self, path: tuple[str, ...]) -> object:
        value = section(self._spec, *path[:-1]).get(path[-1])
        return None if value == "" else value

    def _refuse(self, path: tuple[str, ...], expected: str, default: T) -> T:
        self.problems.append(f"{'.'.join(path)} is {self._at(path)!r}, which is not {expected}")
        return default
