"""Publishing a CA bundle to whatever must trust it: webhook configurations, CRD conversion, a ConfigMap."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from windvane import Api, ApiError, Conflict, Error, Kind, Manager, Meta, Model, NotFound, Resource, replace
from windvane.kinds.core_v1 import ConfigMap

log = logging.getLogger("windvane.pki")

_ATTEMPTS = 6


class _Client(Model):
    ca_bundle: bytes = b""


class _Hook(Model):
    name: str = ""
    client_config: _Client = _Client()


class _Configuration(Resource):
    webhooks: tuple[_Hook, ...] = ()

    def bundles(self) -> list[bytes]:
        return [hook.client_config.ca_bundle for hook in self.webhooks]

    def trusting(self, bundle: bytes) -> "_Configuration":
        client = _Client(ca_bundle=bundle)
        return replace(self, webhooks=tuple(replace(hook, client_config=client) for hook in self.webhooks))


class _Mutating(_Configuration):
    KIND = Kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        namespaced=False,
    )


class _Validating(_Configuration):
    KIND = Kind(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        namespaced=False,
    )


class _ConversionHook(Model):
    client_config: _Client = _Client()


class _Conversion(Model):
    webhook: _ConversionHook | None = None


class _DefinitionSpec(Model):
    conversion: _Conversion = _Conversion()


class _Definition(Resource):
    KIND = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
    spec: _DefinitionSpec = _DefinitionSpec()

    def bundles(self) -> list[bytes]:
        hook = self.spec.conversion.webhook
        return [] if hook is None else [hook.client_config.ca_bundle]

    def trusting(self, bundle: bytes) -> "_Definition":
        hook = _ConversionHook(client_config=_Client(ca_bundle=bundle))
        return replace(self, spec=_DefinitionSpec(conversion=_Conversion(webhook=hook)))


class Injector:
    """Declares what it needs on the manager: `list` and `update`, as narrow roles allow no more, so it polls."""

    def __init__(
        self,
        mgr: Manager,
        *,
        labels: str | None,
        crds: bool,
        config_map: str | None,
        config_map_labels: Mapping[str, str],
    ) -> None:
        if labels is not None and not labels.strip():
            raise Error("inject must be a label selector: an empty one would take over every webhook in the cluster")
        kinds: list[type[Resource]] = [_Mutating, _Validating, *([_Definition] if crds else [])]
        self._apis: list[Api[Any]] = [mgr.api(kind, "list", "update", labels=labels) for kind in kinds if labels]
        self._map_meta = Meta(namespace=mgr.namespace, name=config_map or "", labels=config_map_labels)
        self._maps = (
            mgr.api(ConfigMap, "get", "create", "patch", namespace=mgr.namespace, name=config_map)
            if config_map
            else None
        )

    async def publish(self, choose: Callable[[Sequence[bytes]], bytes]) -> None:
        """Writes `choose(the bundles in use now)` wherever it differs. One object's fault does not spare the rest."""
        for attempt in range(_ATTEMPTS):
            try:
                await self._publish(choose)
                return
            except (Conflict, NotFound):  # another replica is at it too, or an object has just gone
                if attempt == _ATTEMPTS - 1:
                    raise
                await asyncio.sleep(random.uniform(0, 0.05 * 2**attempt))

    async def _publish(self, choose: Callable[[Sequence[bytes]], bytes]) -> None:
        targets = [(api, target) for api in self._apis for target in await api.list()]
        stored = await self._maps.get(self._map_meta.name) if self._maps is not None else None
        found = [bundle for _, target in targets for bundle in target.bundles()]
        if not found and stored is not None:
            # Only as a last resort: writing a ConfigMap must not be a way to gain the API server's trust.
            found = [stored.data.get("ca.crt", "").encode()]
        bundle = choose(found)
        faults: list[ApiError] = []

        async def write(request: Awaitable[Resource]) -> None:
            try:
                written = await request
                log.info("published the CA bundle to %s %s", written.KIND.name, written.key)
            except ApiError as error:
                faults.append(error)

        for api, target in targets:
            if any(each != bundle for each in target.bundles()):
                await write(api.patch(target, target.trusting(bundle)))
        if self._maps is not None:
            text = bundle.decode(errors="replace")
            if stored is None:
                await write(self._maps.create(ConfigMap(metadata=self._map_meta, data={"ca.crt": text})))
            elif stored.data.get("ca.crt") != text:
                await write(self._maps.patch(stored, replace(stored, data={**stored.data, "ca.crt": text})))
        if faults:
            raise faults[0]
