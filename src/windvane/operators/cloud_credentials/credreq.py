"""The controller that provisions and deprovisions each CredentialsRequest."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators.cloud_credentials import conditions, modes, targets
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.kinds import CredentialsRequest, RequestStatus
from windvane.operators.cloud_credentials.labeller import Labeller
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.names import API_VERSION, FINALIZER, GROUP
from windvane.operators.cloud_credentials.platforms import PLATFORMS, base, keys
from windvane.operators.cloud_credentials.platforms.base import Content, Data, Facts, Job, Platform, Root

log = logging.getLogger(__name__)

_FRESH = 3600
_AGAIN = 4200


def declare(mgr: wv.Manager, cluster: Cluster, labeller: Labeller, metrics: Metrics) -> None:
    shared = _Shared(cluster)
    retries = wv.RateLimiter(10, 100)

    async def forget(request: CredentialsRequest) -> None:
        shared.verified.pop(request.metadata.uid, None)

    @mgr.reconciler(cluster.requests, backoff=(2, 1000), gone=forget)
    async def credreq(request: CredentialsRequest) -> wv.Requeue | None:
        if not await labeller.finished():
            raise wv.Waiting("LabelsMissing", "the Secrets of old releases are being labelled")
        if conditions.true(request.state, *conditions.FAILURES, conditions.ORPHANED):
            await retries.wait()
        with metrics.timed("credreq"):
            return await _Sync(shared, request).run()


class _Shared:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.targets = targets.Targets(cluster)
        # By uid, the facts and the Secret as they last were when right. A minted key that has been swapped for another
        # looks as good as before, and an older CRD drops Infrastructure's version from the status.
        self.verified: dict[str, tuple[Facts, bytes]] = {}


class _Sync:
    """One run for one request. Each write to the request is guarded by the version that the one before left."""

    def __init__(self, shared: _Shared, request: CredentialsRequest) -> None:
        self._cluster, self._targets, self._verified = shared.cluster, shared.targets, shared.verified
        self._request = request
        self._status = request.state  # as it is to be stored
        self._secret: Secret | None = None

    async def run(self) -> wv.Requeue | None:
        cluster, request = self._cluster, self._request
        mode = await cluster.mode()
        if mode.obstacle:
            raise wv.Terminal(mode.obstacle)
        if request.deleting:
            if FINALIZER in request.metadata.finalizers:
                await self._delete(mode)
            return None
        if mode.manual and not mode.tokens:
            return None
        if cluster.platform is None or (request.provider_kind and not cluster.is_ours(request)):
            self._status = conditions.ignored(self._status, cluster.found.platform)
            await self._store()
            return None
        self._status = conditions.cleared(self._status, conditions.IGNORED)
        async with wv.on_failure(self._provision_failed):
            return await self._provide(cluster.platform, mode)

    async def _provide(self, platform: Platform[Any], mode: modes.Mode) -> wv.Requeue | None:
        cluster, target = self._cluster, self._request.target
        spec = _parsed(self._request, platform)
        if (held := await cluster.requests.add_finalizer(self._request, FINALIZER, if_unchanged=True)) is None:
            return None
        self._request = held
        if not await cluster.has_namespace(target.namespace):
            message = f"target namespace {target.namespace} not found"
            self._status = conditions.raised(self._status, conditions.MISSING_NAMESPACE, message)
            self._status = wv.replace(self._status, provisioned=False)
            await self._store()
            return None
        self._status = conditions.cleared(self._status, conditions.MISSING_NAMESPACE)

        facts, root = await cluster.facts(), Root(name=platform.root) if mode.tokens else await cluster.root()
        if await cluster.awaits_annotation(root, mode):
            raise wv.Waiting("RootNotExamined", f"{root} has not been examined in this mode yet")
        content = None
        if mode.tokens:
            content = platform.federated(spec, self._request.spec.cloud_token_path or platform.token_path, facts)
        fills = content is not None or not mode.tokens
        self._secret = await cluster.secrets.get(target) if fills else None
        earlier = await self._targets.earlier(self._request) if fills else []
        age = _age(self._request, root, facts) if self._second_look() > 0 else None
        if age is not None and not earlier and (not fills or self._is_right(platform, root, facts, content)):
            self._remember(facts)
            await self._store()
            return wv.Requeue(after=min(_AGAIN - age, max(self._second_look(), 0)))

        if fills:
            try:
                await self._fill(platform, spec, mode, root, facts, content, earlier)
            except base.Orphaned:  # the Secret has been filled
                await self._targets.remove(self._request, [each.key for each in earlier])
                if _age(self._request, root, facts) is None:
                    self._stamp(root, facts)
                raise
            await self._targets.remove(self._request, [each.key for each in earlier])
        self._remember(facts)
        self._stamp(root, facts)
        self._status = conditions.outcome(self._status, None)
        await self._store()
        return wv.Requeue(after=min(_AGAIN, max(self._second_look(), 0)))

    async def _fill(
        self,
        platform: Platform[Any],
        spec: wv.Model,
        mode: modes.Mode,
        root: Root,
        facts: Facts,
        content: Content | None,
        earlier: Sequence[Secret],
    ) -> None:
        async with self._targets.lock(self._request.target):
            self._secret = await self._targets.claim(self._request)
            if content is not None:
                await self._deliver(content)
                return
            if self._secret and self._secret.immutable and not self._is_whole(platform, root):
                # Or each try would mint a key that has nowhere to go.
                raise wv.Error(f"the Secret {self._secret.key} is immutable: delete it, and it will be made anew")
            held = [each for each in (self._secret, *earlier) if each is not None]
            await platform.provision(self._job(mode, root, facts, held), spec)

    def _second_look(self) -> float:
        """The seconds until a new key's identity is looked at once more, when the cloud has caught up."""
        moment = keys.visible_at(self._secret.metadata.annotations) if self._secret else None
        synced = self._status.last_sync_timestamp
        if moment is None or (synced is not None and synced >= moment):
            return math.inf
        return (moment - datetime.now(UTC)).total_seconds()

    def _is_right(self, platform: Platform[Any], root: Root, facts: Facts, content: Content | None) -> bool:
        secret = self._secret
        if secret is None or targets.owner(secret) != str(self._request.key):
            return False
        if content is not None:
            return targets.filled(secret, self._request, content) == secret
        now = facts, _digest(secret)
        return self._verified.get(self._request.metadata.uid, now) == now and self._is_whole(platform, root)

    def _is_whole(self, platform: Platform[Any], root: Root) -> bool:
        """Whether the Secret holds a minted key, or the copy of the root that it should."""
        assert self._secret is not None
        secret, identity = self._secret, platform.identity(self._status.provider_status or {})
        if identity and platform.looks_minted(secret.data, secret.metadata.annotations, identity):
            return True
        if root.grade != base.PASSTHROUGH or (identity and not isinstance(platform, base.Minting)):
            return False
        return platform.copy(root.present()).over(secret.data) == secret.data

    def _remember(self, facts: Facts) -> None:
        if self._secret is not None:
            self._verified[self._request.metadata.uid] = facts, _digest(self._secret)

    def _stamp(self, root: Root, facts: Facts) -> None:
        self._status = wv.replace(
            self._status,
            last_sync_generation=self._request.metadata.generation,
            last_sync_timestamp=conditions.now(),
            root_version=root.version,
            infrastructure_version=facts.version,
        )

    async def _delete(self, mode: modes.Mode) -> None:
        cluster, request, recorded = self._cluster, self._request, self._status.provider_status or {}
        by_hand = mode.manual and not mode.tokens
        async with wv.on_failure(self._deprovision_failed):
            if cluster.platform is not None and (identity := cluster.platform.identity(recorded)):
                if by_hand:
                    raise wv.Error(
                        f"the mode is Manual, so {identity} is not deleted: leave that mode, "
                        f"or delete it by hand and remove the finalizer {FINALIZER}"
                    )
                await cluster.platform.deprovision(self._job(mode, await cluster.root(), await cluster.facts(), []))
            elif any(recorded.get(each.identity_field) for each in PLATFORMS.values() if each.identity_field):
                raise wv.Error(
                    f"its identity is not on {cluster.found.platform}: delete it by hand, then the finalizer"
                )
            if not by_hand:
                earlier = await self._targets.earlier(request)
                await self._targets.remove(request, [request.target, *(each.key for each in earlier)])
        with suppress(wv.NotFound):
            if conditions.true(self._status, conditions.DEPROVISION_FAILURE):
                self._status = conditions.cleared(self._status, conditions.DEPROVISION_FAILURE)
                await self._store()
            await cluster.requests.remove_finalizer(self._request, FINALIZER, if_unchanged=True)

    def _job(self, mode: modes.Mode, root: Root, facts: Facts, held: Sequence[Secret]) -> Job:
        return Job(
            name=self._request.key.name,
            recorded=self._status.provider_status or {},
            facts=facts,
            root=root,
            trusted=mode.name == modes.PASSTHROUGH,
            held=[each.data for each in held],
            annotations=[each.metadata.annotations for each in held],
            reader=self._own_secret,
            record=self._record,
            deliver=self._deliver,
        )

    async def _own_secret(self, name: str) -> Data | None:
        key = wv.Key(self._cluster.namespace, name)
        secret = await self._cluster.secrets.get(key) or await self._cluster.secrets.live.get(key)
        return secret.data if secret else None

    async def _record(self, provider_status: Mapping[str, str]) -> None:
        before, self._status = self._status, wv.replace(self._status, provider_status=provider_status)
        try:
            await self._store()
        except Exception:
            self._status = before  # a name is recorded only by the write that comes before its use
            raise

    async def _deliver(self, content: Content) -> None:
        before, self._secret = self._secret, await self._targets.write(self._request, self._secret, content)
        if before is None or before.data != self._secret.data:
            log.info("filled the Secret %s", self._secret.key)

    async def _provision_failed(self, error: Exception, message: str) -> None:
        if isinstance(error, base.Orphaned):
            which = conditions.ORPHANED
        elif isinstance(error, base.Insufficient):
            which = conditions.INSUFFICIENT
        else:
            which, message = conditions.PROVISION_FAILURE, f"failed to grant creds: {message}"
        self._status = conditions.outcome(self._status, which, message)
        await self._store()

    async def _deprovision_failed(self, _: Exception, message: str) -> None:
        message = f"failed to deprovision resource: {message}"
        self._status = conditions.raised(self._status, conditions.DEPROVISION_FAILURE, message)
        await self._store()

    async def _store(self) -> None:
        self._request = await self._cluster.requests.set_status(self._request, self._status)
        self._status = self._request.state


def _parsed(request: CredentialsRequest, platform: Platform[Any]) -> wv.Model:
    document = request.spec.provider_spec
    if not document or not request.provider_kind:
        raise wv.Terminal(f"spec.providerSpec is missing, or has no kind such as {platform.prefix}ProviderSpec")
    if document.get("apiVersion", API_VERSION) != API_VERSION:
        raise wv.Terminal(f"the apiVersion of spec.providerSpec must be {API_VERSION}")
    if not targets.is_valid(request.target):
        raise wv.Terminal("spec.secretRef needs a namespace and a name that a Secret can have")
    try:
        spec: wv.Model = wv.from_json(document, platform.spec)
    except wv.Error as error:
        raise wv.Terminal(f"spec.providerSpec {error}") from None
    return spec


def _age(request: CredentialsRequest, root: Root, facts: Facts) -> float | None:
    """The seconds since the last sync, if the status shows no reason for another."""
    status: RequestStatus = request.state
    if not status.provisioned or status.last_sync_timestamp is None or conditions.true(status, *conditions.FAILURES):
        return None
    age = (conditions.now() - status.last_sync_timestamp).total_seconds()
    current = (
        status.last_sync_generation == request.metadata.generation
        and root.version in ("", status.root_version)
        and status.infrastructure_version in ("", facts.version)
    )
    return age if current and abs(age) < _FRESH else None


def _digest(secret: Secret) -> bytes:
    ours = {name: value for name, value in secret.metadata.annotations.items() if name.startswith(GROUP)}
    return hashlib.sha256(repr((sorted(secret.data.items()), sorted(ours.items()))).encode()).digest()
