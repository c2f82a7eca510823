"""Replicas of an operator with a certificate directory and a port each, and clients to call them with."""

import asyncio
import base64
import contextlib
import dataclasses
import http.client
import ssl

import windvane as wv
from windvane import testing
from windvane._manager.operator import declare

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1"
INJECTING = {
    "apiGroups": ["admissionregistration.k8s.io"],
    "resources": ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
    "verbs": ["list", "update"],
}


@contextlib.asynccontextmanager
async def replica(operator, connection, namespace, directory, *flags):
    port = testing.free_port()
    argv = [f"--cert-dir={directory}", f"--webhook-port={port}", *flags]
    declared = declare(operator, argv, {}, namespace=namespace, connection=connection)
    settings = declared.plan.settings.updated(timeouts=wv.Timeouts(reload=0.05))
    process = declared.process(dataclasses.replace(declared.plan, settings=settings))
    running = asyncio.create_task(process.run())
    try:
        await testing.until(lambda: process.started.is_set() or running.done())
        if not running.done():
            yield process
    finally:
        process.shutdown.stop("the test is over")
        await running


def hook(name, url, namespace):
    return {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 29,
        "clientConfig": {"url": url},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    }


@contextlib.asynccontextmanager
async def registered(plane, document):
    """Yields the configuration's path."""
    collection = f"{CONFIGURATIONS}/{document['kind'].lower()}s"
    await plane.request("POST", collection, {"apiVersion": "admissionregistration.k8s.io/v1", **document})
    try:
        yield f"{collection}/{document['metadata']['name']}"
    finally:
        await plane.request("DELETE", f"{collection}/{document['metadata']['name']}")


async def bundle_at(plane, path):
    hooks = (await plane.request("GET", path))["webhooks"]
    (bundle,) = {each["clientConfig"].get("caBundle", "") for each in hooks}
    return base64.b64decode(bundle)


def trusting(ca):
    context = ssl.create_default_context(cadata=ca.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


async def served_certificate(port, ca):
    """The leaf of a new connection, verified against `ca`."""
    _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=trusting(ca))
    try:
        return ssl.DER_cert_to_PEM_cert(writer.get_extra_info("ssl_object").getpeercert(binary_form=True)).encode()
    finally:
        writer.transport.abort()


def write_pair(directory, pair):
    (directory / "tls.crt").write_bytes(pair.cert)
    (directory / "tls.key").write_bytes(pair.key)


def call(port, path, *, method="GET", body=None, headers=None, ca=None):
    """Blocks. Returns the status and the body."""
    if ca is None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    else:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=trusting(ca))
    with contextlib.closing(connection):
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
