"""Labels the Secrets that old releases only annotated. Until then the filtered cache would not show them."""

import logging
from contextlib import suppress

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators.cloud_credentials.names import REQUEST

log = logging.getLogger(__name__)


class _Annotations(wv.Model):
    request: str | None = wv.field(default=None, name=REQUEST)


class _Meta(wv.Meta):
    # The others are not even decoded: the one that kubectl apply leaves holds the whole Secret.
    annotations: _Annotations = _Annotations()  # type: ignore[assignment]


class _Marked(wv.Resource):
    KIND = Secret.KIND
    metadata: _Meta = wv.field(default_factory=_Meta)


class Labeller:
    def __init__(self, mgr: wv.Manager) -> None:
        self._secrets = mgr.api(_Marked, "list", "patch", metadata_only=True, page_size=100)
        self._state: wv.Table[str, bool] = mgr.table("labelling", initial={})
        mgr.singleton(name="credreq_labeller", backoff=(1, 60))(self._label)

    async def finished(self) -> bool:
        return bool(await self._state.get("finished"))

    async def behind(self) -> bool:
        """Whether Secrets are known to lack the label."""
        return bool(await self._state.get("behind"))

    async def _label(self) -> None:
        unlabelled = await self._secrets.list(labels=f"{REQUEST}!=true")
        due = [each for each in unlabelled if each.metadata.annotations.request is not None]
        self._state.put("behind", bool(due))
        for secret in due:
            with suppress(wv.NotFound):
                await self._secrets.patch(secret, {"metadata": {"labels": {REQUEST: "true"}}})
                log.info("labelled the Secret %s", secret.key)
        self._state.reset({"finished": True})
