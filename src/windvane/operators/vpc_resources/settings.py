"""What the CNI's ConfigMap says, kept current on every replica."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import windvane as wv
from windvane.operators.vpc_resources.kinds import ConfigMap, Deployment
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.names import CONTROLLER
from windvane.operators.vpc_resources.options import Options

_CONFIG_MAP = "amazon-vpc-cni"
_DEFAULT_TARGET = 3
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class PrefixTargets(NamedTuple):
    warm: int = 1
    minimum: int = 3
    prefixes: int = 0
    """Wholly free ones to keep. If it is set, the other two do not count."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    windows_ipam: bool
    cooldown: float
    warm_target: int
    minimum_target: int
    prefix_delegation: bool
    prefix_targets: PrefixTargets


def parse(data: Mapping[str, str], min_cooldown: float) -> Settings:
    cooldown = _whole(data.get("branch-eni-cooldown"))
    warm, minimum = (_target(data, key) for key in ("warm-ip-target", "minimum-ip-target"))
    if warm is None and minimum is None:
        warm = minimum = _DEFAULT_TARGET
    return Settings(
        windows_ipam=data.get("enable-windows-ipam") in _TRUE,
        cooldown=max(60 if cooldown is None else cooldown, min_cooldown),
        warm_target=max(warm or 0, 1),  # with none spare, no pod could ever make the pool grow
        minimum_target=minimum or 0,
        prefix_delegation=data.get("enable-windows-prefix-delegation") in _TRUE,
        prefix_targets=_prefix_targets(data),
    )


def _prefix_targets(data: Mapping[str, str]) -> PrefixTargets:
    def positive(key: str) -> int:
        values = (_whole(data.get(name)) or 0 for name in (key, f"windows-{key}"))
        return next((each for each in values if each > 0), 0)

    warm, minimum, prefixes = map(positive, ("warm-ip-target", "minimum-ip-target", "warm-prefix-target"))
    return PrefixTargets(warm or 1, minimum or 3) if warm or minimum else PrefixTargets(prefixes=prefixes)


def _target(data: Mapping[str, str], key: str) -> int | None:
    for name in (key, f"windows-{key}"):
        if (value := _whole(data.get(name))) is not None:
            return _DEFAULT_TARGET if value < 0 else value
    return None


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[+-]?[0-9]{1,18}", text) else None


class Current:
    """Declares the controller that follows the settings. `get` subscribes its caller."""

    def __init__(self, mgr: wv.Manager, options: Options, metrics: Metrics) -> None:
        config_maps = mgr.cache(ConfigMap, namespace="kube-system", name=_CONFIG_MAP)
        deployments = mgr.cache(Deployment, namespace="kube-system", name=CONTROLLER, metadata_only=True)
        self._table: wv.Table[str, Settings] = mgr.table("settings")

        @mgr.singleton(on="all", backoff=(0.5, 60))
        async def settings() -> wv.Requeue | None:
            config_map = await config_maps.get(_CONFIG_MAP)
            current, again = parse(config_map.data if config_map else {}, options.min_cooldown_seconds), None
            if current.windows_ipam:
                # An older controller hands out the same addresses. In doubt, it is there.
                try:
                    async with asyncio.timeout(2):
                        rival = await deployments.get(CONTROLLER) is not None
                except (wv.Error, TimeoutError):
                    rival, again = True, wv.Requeue(after=2)
                current = replace(current, windows_ipam=not rival)
            if not (current.windows_ipam and options.enable_windows_prefix_delegation):
                current = replace(current, prefix_delegation=False)
            metrics.windows_ipam.set(current.windows_ipam)
            metrics.prefix_delegation.set(current.prefix_delegation)
            self._table.reset({_CONFIG_MAP: current})
            return again

    async def get(self) -> Settings:
        return (await self._table.list())[0]
