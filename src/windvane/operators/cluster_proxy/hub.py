"""What the add-on controllers all read, in the version of the add-on API that the hub serves."""

import json
import re
from hashlib import sha256

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.addon_api import (
    DEPLOYMENT_CONFIGS,
    PROXY_CONFIGS,
    V1ALPHA1,
    AddOn,
    Management,
    Reference,
    StoredConfig,
    StoredProxyConfig,
    Version,
)
from windvane.operators.cluster_proxy.ocm import DeploymentSettings, ManagedCluster
from windvane.operators.cluster_proxy.options import Options
from windvane.typing import Verb

LIFECYCLE = f"{names.ADDON_GROUP}/lifecycle"

_ESCAPED_BY_GO = re.compile("[<>&\u2028\u2029]")


def spec_hash(config: StoredConfig) -> str:
    """The hash that the hub's own manager compares, and so byte for byte that of Go's JSON."""
    document = {} if config.spec is None else {"spec": config.spec}
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return sha256(_ESCAPED_BY_GO.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()).hexdigest()


class Hub:
    def __init__(self, mgr: wv.Manager, options: Options, version: Version) -> None:
        self.options, self.version = options, version
        self.clusters = mgr.cache(ManagedCluster)
        creating: list[Verb] = ["create"] if options.agent_install_all else []
        self.addons = mgr.cache(version.addon, "patch", "status", *creating, name=names.ADDON)
        # Every add-on reads these, so none of them shows a status, whose changes would wake them all.
        self._management = mgr.cache(version.management, name=names.ADDON, trim=lambda it: wv.replace(it, status=None))
        proxy_config: type[StoredConfig] = StoredProxyConfig
        self.configs = {
            PROXY_CONFIGS: mgr.cache(proxy_config),
            DEPLOYMENT_CONFIGS: mgr.cache(version.deployment_config),
        }

    async def management(self) -> Management | None:
        return await self._management.get(names.ADDON)

    async def self_managed(self) -> bool:
        """Whether owning and configuring add-ons falls to us, and not to the hub's own add-on manager."""
        if self.options.agent_install_all:
            return True
        management = await self.management()
        if management is None:
            return False
        if (lifecycle := management.metadata.annotations.get(LIFECYCLE)) is not None:
            return lifecycle == "self"
        return self.version == V1ALPHA1 and management.spec.install_strategy.type != "Placements"

    async def config(self, reference: Reference) -> StoredConfig | None:
        """None if it is missing, or not of a kind of ours."""
        cache = self.configs.get(reference.kind)
        return None if cache is None else await cache.get(reference.referent)

    async def settings(self, addon: AddOn) -> DeploymentSettings:
        """Those of the add-on's AddOnDeploymentConfig, if it has one. Raises `Terminal` if that cannot be had."""
        if (reference := addon.status.reference(DEPLOYMENT_CONFIGS)) is None:
            return DeploymentSettings()
        if (config := await self.config(reference)) is None:
            raise wv.Terminal(f"AddOnDeploymentConfig {reference.referent} does not exist")
        try:
            return wv.from_json(config.spec or {}, DeploymentSettings)
        except wv.Error as error:
            raise wv.Terminal(f"AddOnDeploymentConfig {config.key} {error}") from None

    async def agent_namespace(self, addon: AddOn) -> str:
        """Raises `Terminal` as `settings` does, and for a name that no namespace can have."""
        if await self.self_managed():
            chosen = addon.install_namespace
        else:
            chosen = (await self.settings(addon)).agent_install_namespace
        if chosen and not wv.is_dns_label(chosen):
            raise wv.Terminal(f"{chosen!r} cannot name the agent's namespace")
        return chosen or self.options.agent_install_namespace
