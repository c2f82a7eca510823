import asyncio
import contextlib

import pytest

import windvane as wv
from tests.support.serving import INJECTING, bundle_at, hook, registered, replica, served_certificate, write_pair
from windvane import pki, testing
from windvane.kinds.core_v1 import ConfigMap, Secret


def operator(certify, calls=None, **options):
    def setup(mgr):
        certify(mgr, inject=f"test={mgr.namespace}", every=0.2, **options)

        @mgr.validate(ConfigMap, "/count")
        async def count(review):
            calls.append(review.name)

    return wv.Operator("counter", setup)


def configuration(namespace, ports, *, selected=True):
    return {
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": f"{namespace}-{selected}".lower(), "labels": {"test": namespace} if selected else {}},
        "webhooks": [hook(f"port{port}", f"https://127.0.0.1:{port}/count", namespace) for port in ports],
    }


async def narrow(plane, namespace, *resources):
    rules = [{"apiGroups": [""], "resources": [each], "verbs": ["get", "create", "patch"]} for each in resources]
    return (await plane.service_account(namespace, "narrow", rules=[INJECTING, *rules])).connection


@pytest.mark.parametrize("secret", [None, "ca"], ids=["a CA each", "a shared CA"])
async def test_rotation_on_two_replicas_fails_no_request(plane, tmp_path, secret):
    namespace, calls = await plane.namespace(), []
    connection = await narrow(plane, namespace, *(["secrets"] if secret else []))
    # Without a Secret, a pair falls due a few seconds after it is made. With one, deleting it starts the change.
    timing = {} if secret else {"lifetime": 3600, "renew_before": 3595}
    counter = operator(pki.serve_self_signed, calls, service="hooks", secret=secret, overlap=2, **timing)
    async with contextlib.AsyncExitStack() as stack:
        roots = [await stack.enter_async_context(replica(counter, connection, namespace, tmp_path / n)) for n in "ab"]
        ports = [root.plan.settings.webhooks[1] for root in roots]
        path = await stack.enter_async_context(registered(plane, configuration(namespace, ports)))

        async def request():
            """One through the API server, which calls both replicas, and a new connection to each."""
            calls.clear()
            await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="a")), dry_run=True)
            assert len(calls) == 2
            bundle = await bundle_at(plane, path)
            return [await served_certificate(port, bundle) for port in ports]

        async def trusted():
            with contextlib.suppress(wv.ApiError, OSError, ValueError):
                return await request()

        first = await testing.until(trusted)
        old = await bundle_at(plane, path)
        if secret:
            await plane.api(Secret, namespace).delete(secret)
        async with asyncio.timeout(120):
            while set(first) & set(await request()) or (secret and old in await bundle_at(plane, path)):
                await asyncio.sleep(0.05)
        assert not set(first) & set(await request())


async def test_a_pair_is_reused_and_the_ca_reaches_only_what_is_selected(plane, tmp_path):
    namespace = await plane.namespace()
    connection = await narrow(plane, namespace, "configmaps")
    counter = operator(pki.serve_self_signed, service="hooks", config_map="ca", config_map_labels={"app": "x"})
    async with replica(counter, connection, namespace, tmp_path):
        made = (tmp_path / "tls.crt").read_bytes()
    leaf, ca = pki.certificates(made)
    assert set(leaf.names) == {"hooks", f"hooks.{namespace}.svc", "127.0.0.1", "::1"}
    assert (tmp_path / "tls.key").stat().st_mode & 0o777 == 0o600
    async with (
        registered(plane, configuration(namespace, [9], selected=False)) as other,
        registered(plane, configuration(namespace, [9])) as ours,
        replica(counter, connection, namespace, tmp_path),
    ):
        assert (tmp_path / "tls.crt").read_bytes() == made
        assert (await bundle_at(plane, ours), await bundle_at(plane, other)) == (ca.pem, b"")
        assert (await plane.request("GET", ours))["webhooks"][0]["timeoutSeconds"] == 29
        published = await plane.api(ConfigMap, namespace).get("ca")
        assert (published.data, published.metadata.labels) == ({"ca.crt": ca.pem.decode()}, {"app": "x"})


async def test_a_provided_ca_is_followed_and_reaches_conversion_webhooks(plane, tmp_path):
    namespace = await plane.namespace()
    ca, successor = await pki.Authority.generate("one"), await pki.Authority.generate("two")
    write_pair(tmp_path, await ca.issue(["127.0.0.1"]))
    (tmp_path / "ca.crt").write_bytes(ca.cert)
    webhook = {"clientConfig": {"url": "https://127.0.0.1:9"}, "conversionReviewVersions": ["v1"]}
    schema = {"openAPIV3Schema": {"type": "object"}}
    name = f"things.{namespace}.example.com"
    spec = {
        "group": f"{namespace}.example.com",
        "scope": "Cluster",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    await plane.request("POST", crds, {"metadata": {"name": name, "labels": {"test": namespace}}, "spec": spec})
    async with (
        registered(plane, configuration(namespace, [9])) as path,
        replica(operator(pki.serve_provided, crds=True), plane.connection, namespace, tmp_path),
    ):
        stored = (await plane.request("GET", f"{crds}/{name}"))["spec"]["conversion"]["webhook"]["clientConfig"]
        assert stored == (await plane.request("GET", path))["webhooks"][0]["clientConfig"] | webhook["clientConfig"]
        assert await bundle_at(plane, path) == ca.cert
        (tmp_path / "ca.crt").write_bytes(ca.cert + successor.cert)

        async def followed():
            return await bundle_at(plane, path) == ca.cert + successor.cert

        await testing.until(followed)
    await plane.request("DELETE", f"{crds}/{name}")


async def test_a_certificate_that_never_comes_ends_start_up(plane, tmp_path):
    with pytest.raises(wv.Error, match=r"no serving certificate after 0s: .*ca\.crt"):
        async with replica(operator(pki.serve_provided, wait=0), plane.connection, "default", tmp_path):
            pass


@pytest.mark.parametrize(("name", "replaced"), [("hooks webhook CA", True), ("someone else's", False)])
async def test_a_shared_ca_near_its_end_is_replaced_only_if_we_made_it(plane, tmp_path, name, replaced):
    namespace = await plane.namespace()
    secrets = plane.api(Secret, namespace)
    old = await pki.Authority.load_or_create(secrets, wv.Key(namespace, "ca"), common_name=name, lifetime=86400)
    counter = operator(pki.serve_self_signed, service="hooks", secret="ca")
    async with replica(counter, plane.connection, namespace, tmp_path) as root:
        ca = pki.Authority.from_secret(await secrets.get("ca"))
        assert (ca.cert != old.cert) == replaced
        assert await served_certificate(root.plan.settings.webhooks[1], ca.cert) in (tmp_path / "tls.crt").read_bytes()
