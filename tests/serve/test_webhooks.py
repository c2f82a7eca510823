import contextlib

import pytest

import windvane as wv
from examples.policy import operator
from tests.support.serving import registered, replica
from windvane import testing
from windvane._inspect import status
from windvane._manifests.webhooks import webhook_configurations

GOVERNED = {"example.com/governed": "true"}


@pytest.mark.parametrize("called", ["leader", "standby"])
async def test_the_example_defaults_and_guards_on_every_replica(plane, tmp_path, called):
    namespace = await plane.namespace()
    maps = f"/api/v1/namespaces/{namespace}/configmaps"
    async with contextlib.AsyncExitStack() as stack:
        roots = {}
        for name in ("leader", "standby"):
            run = replica(operator, plane.connection, namespace, tmp_path / name, "--leader-elect")
            roots[name] = await stack.enter_async_context(run)
            await testing.until(roots["leader"].leadership.leading.is_set)
        root = roots[called]
        ca = (tmp_path / "leader" / "tls.crt").read_bytes()  # the replicas share one CA
        for document in webhook_configurations(
            root.plan, url=f"https://127.0.0.1:{root.plan.settings.webhooks[1]}", ca=ca
        ):
            await stack.enter_async_context(registered(plane, document))

        async def defaulted():
            made = {"metadata": {"generateName": "a", "labels": GOVERNED}, "data": {"unknown": "kept"}}
            made = await plane.request("POST", maps, made)
            assert made["metadata"]["labels"] == {**GOVERNED, "tier": "standard"}
            return made

        made = await testing.until(defaulted)
        assert made["data"] == {"unknown": "kept"}

        async def refusal():
            change = {"metadata": {"labels": {"owner": "me"}}}
            try:
                await plane.request("PATCH", f"{maps}/{made['metadata']['name']}?dryRun=All", change)
            except wv.ApiError as error:
                return error

        error = await testing.until(refusal)
        assert error.code == 403 and "may not change the owner" in str(error)
        await testing.until(lambda: not any(status.readiness(root).values()))
        assert not roots["standby"].leadership.leading.is_set()
