"""The CA: loaded or made at start, followed from then on, and never changed."""

import asyncio
import base64
import logging
from hashlib import sha256

import windvane as wv
from windvane import pki
from windvane.kinds.core_v1 import Secret
from windvane.operators.cluster_proxy import names

log = logging.getLogger(__name__)


def organization_unit(ca: pki.Authority) -> str:
    """Agents ask for a new certificate when this changes. The hex is of the base64 text, as upstream has it."""
    return "signer-" + base64.b64encode(sha256(ca.certificate.pem).digest()).hex()


class Signer:
    def __init__(self, mgr: wv.Manager, key: wv.Key) -> None:
        self._key = key
        self._secrets = mgr.cache(Secret, "get", "create", namespace=key.namespace, name=key.name)
        self._loaded: wv.Table[wv.Key, pki.Authority] = mgr.table("signer")
        mgr.singleton(name="signer", on="all")(self._follow)

    async def load(self) -> None:
        try:
            ca = await pki.Authority.load_or_create(self._secrets.live, self._key, common_name=names.AGENTS)
        except wv.ApiError as error:
            raise wv.Error(f"cannot load or create the CA in Secret {self._key}: {error}") from None
        self._loaded.reset({self._key: ca})

    async def current(self) -> pki.Authority:
        """The running key is woken when it is replaced."""
        (ca,) = await self._loaded.list()
        return ca

    async def _follow(self) -> None:
        key = self._key
        secret, ca = await self._secrets.get(key), await self.current()
        if secret is None:
            # A new CA cuts every tunnel, and this may be the middle of a restore.
            log.warning("Secret %s is gone: its CA stays in use, and a restart will make a new one", key)
        elif (secret.data.get("ca.crt"), secret.data.get("ca.key")) != (ca.cert, ca.key):
            try:
                self._loaded.put(key, await asyncio.to_thread(pki.Authority.from_secret, secret))
            except wv.Error as error:
                raise wv.Terminal(f"the previous CA stays in use, because {error}") from None
            log.info("the CA in Secret %s has changed: issuing everything again", key)
