"""Target Secrets: whose each one is, and how it is written and removed."""

import asyncio
import weakref

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators.cloud_credentials.cluster import Cluster
from windvane.operators.cloud_credentials.kinds import CredentialsRequest
from windvane.operators.cloud_credentials.names import REQUEST, ROOT_NAMESPACE
from windvane.operators.cloud_credentials.platforms.base import Content

_ATTEMPTS = 3


def is_valid(key: wv.Key) -> bool:
    return wv.is_dns_label(key.namespace) and wv.is_dns_subdomain(key.name)


def owner(secret: Secret) -> str:
    return secret.metadata.annotations.get(REQUEST, "")


def filled(secret: Secret, request: CredentialsRequest, content: Content) -> Secret:
    meta = secret.metadata
    annotations = {**meta.annotations, **content.annotations, REQUEST: str(request.key)}
    marked = secret.with_meta(labels={**meta.labels, REQUEST: "true"}, annotations=annotations)
    return wv.replace(marked, data=content.over(secret.data))


class Targets:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._secrets = cluster, cluster.secrets
        self._by_owner = cluster.secrets.index(lambda secret: [owner(secret)])
        self._root = cluster.platform and wv.Key(ROOT_NAMESPACE, cluster.platform.root)
        self._locks: weakref.WeakValueDictionary[wv.Key, asyncio.Lock] = weakref.WeakValueDictionary()

    def lock(self, key: wv.Key) -> asyncio.Lock:
        """Held from reading a Secret to writing it, so that of two requests for it only one mints."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def earlier(self, request: CredentialsRequest) -> list[Secret]:
        """The request's Secrets other than its target."""
        owned = await self._by_owner.get(str(request.key))
        return [each for each in owned if each.key not in (request.target, self._root)]

    async def claim(self, request: CredentialsRequest) -> Secret | None:
        """The target, read live: the cache hides an unlabelled one. Raises `Error` if it is another's."""
        if request.target == self._root:
            raise wv.Error(f"the target {request.target} is the root credential")
        secret = await self._secrets.live.get(request.target)
        if secret is not None and owner(secret) not in ("", str(request.key)):
            namespace, _, name = owner(secret).partition("/")
            other = await self._cluster.requests.get(wv.Key(namespace, name)) if namespace and name else None
            if other is not None and other.target == request.target:
                raise wv.Error(f"the Secret {request.target} belongs to the request {other.key}")
        return secret

    async def write(self, request: CredentialsRequest, secret: Secret | None, content: Content) -> Secret:
        """`secret` is what `claim` gave. It tries again by itself, because `content` may be a key's only copy."""
        attempts = 0
        while True:
            try:
                if secret is not None:
                    return await self._secrets.patch(secret, filled(secret, request, content))
                meta = wv.Meta(namespace=request.target.namespace, name=request.target.name)
                return await self._secrets.create(filled(Secret(metadata=meta, type="Opaque"), request, content))
            except (wv.Conflict, wv.NotFound):
                attempts += 1
                if attempts == _ATTEMPTS:
                    raise
            secret = await self.claim(request)

    async def remove(self, request: CredentialsRequest, keys: list[wv.Key]) -> None:
        """Deletes those of the Secrets that are still marked as this request's."""
        for key in keys:
            if is_valid(key) and key != self._root:
                async with self.lock(key):
                    secret = await self._secrets.live.get(key)
                    if secret is not None and owner(secret) == str(request.key):
                        await self._secrets.delete(secret)
