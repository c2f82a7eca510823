"""Waiting for the API server to act on changed webhook configurations, which it reads from a cache."""

import secrets
from collections.abc import Iterable

from windvane._base.errors import ApiError
from windvane._local.admin import RawClient
from windvane._local.host import Port
from windvane._local.waiting import until

CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


async def webhooks_in_effect(admin: RawClient, kinds: Iterable[str]) -> None:
    """Returns once every earlier change to configurations of these kinds is in force."""
    for kind in kinds:
        closed = Port()
        try:
            await follow_with_marker(admin, kind, closed.number)
        finally:
            closed.release()


async def follow_with_marker(admin: RawClient, kind: str, port: int) -> None:
    """Returns once the API server has tried, and failed, to call a webhook at this port of its own loopback."""
    # The cache takes changes in order. So add one more webhook, which cannot answer and which selects only our
    # own dry run, and wait until that is refused.
    name = f"marker-{secrets.token_hex(4)}.testing.windvane"
    webhook = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{port}"},
        "objectSelector": {"matchLabels": {name: ""}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"], "operations": ["CREATE"]}],
    }

    async def refused() -> bool:
        trial = {"metadata": {"name": name, "labels": {name: ""}}}
        try:
            await admin.request("POST", "/api/v1/namespaces/default/limitranges?dryRun=All", trial)
        except ApiError as error:
            assert f'webhook "{name}"' in str(error), error
            return True
        return False

    collection = f"/apis/admissionregistration.k8s.io/v1/{kind.lower()}s"
    # Mutating webhooks are called in the order of their configurations' names, and the first to fail ends that.
    await admin.request("POST", collection, {"metadata": {"name": f"0-{name}"}, "webhooks": [webhook]})
    try:
        await until(refused)
    finally:
        await admin.request("DELETE", f"{collection}/0-{name}")
