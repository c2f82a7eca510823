"""The two ways for a manager's webhooks to get a certificate that the API server trusts."""

import asyncio
import logging
import time
from collections.abc import Mapping
from pathlib import Path

from windvane import Error, Key, LogOnce, Manager
from windvane._base.files import read_file
from windvane.kinds.core_v1 import Secret
from windvane.pki._authority import DAY
from windvane.pki._injection import Injector
from windvane.pki._parsing import certificates, load_key
from windvane.pki._rotation import Policy, Rotation

log = logging.getLogger("windvane.pki")


def serve_self_signed(
    mgr: Manager,
    *,
    service: str,
    inject: str | None = None,
    secret: str | None = None,
    config_map: str | None = None,
    config_map_labels: Mapping[str, str] | None = None,
    crds: bool = False,
    lifetime: float = 365 * DAY,
    renew_before: float = 90 * DAY,
    every: float = 5,
    overlap: float = 60,
) -> None:
    """Keeps a certificate for `service`, and for loopback, in the manager's certificate directory.

    Every replica checks each `every` seconds that its CA is in each webhook configuration that the label selector
    `inject` matches (by default `app.kubernetes.io/name=<service>`), with `crds` in each matching CRD's conversion
    webhook, and under `ca.crt` in `config_map`. The first check is part of start-up, and its failure ends the process.

    With `secret`, replicas share a CA kept in that Secret. Without, each has its own and the bundle holds them all.
    A new CA is published `overlap` seconds before it is served from. Objects are in the manager's namespace.
    """
    if not (every > 0 and 0 <= overlap < renew_before < lifetime):
        raise Error("serve_self_signed needs every > 0 and overlap < renew_before < lifetime")
    injector = Injector(
        mgr,
        labels=f"app.kubernetes.io/name={service}" if inject is None else inject,
        crds=crds,
        config_map=config_map,
        config_map_labels=config_map_labels or {},
    )
    policy = Policy(
        names=(service, f"{service}.{mgr.namespace}.svc", "127.0.0.1", "::1"),
        ca_name=f"{service[:53]} webhook CA",
        lifetime=lifetime,
        renew_before=renew_before,
        overlap=overlap,
    )
    shared = None
    if secret is not None:
        secrets = mgr.api(Secret, "get", "create", "patch", namespace=mgr.namespace, name=secret)
        shared = secrets, Key(mgr.namespace, secret)
    rotation = Rotation(policy, injector, shared)
    mgr.deploy(service=service, issues_certificate=True)
    mgr.check("certificate", rotation.problem)

    @mgr.startup
    async def issue_certificate() -> None:
        await rotation.start(mgr.cert_dir)

    @mgr.task(name="certificate", every=every, on="all")
    async def renew_certificate() -> None:
        await rotation.step(mgr.cert_dir)


def serve_provided(
    mgr: Manager,
    *,
    inject: str | None = None,
    config_map: str | None = None,
    config_map_labels: Mapping[str, str] | None = None,
    crds: bool = False,
    wait: float = 120,
    every: float = 5,
) -> None:
    """Serves the `tls.crt` and `tls.key` that something else puts in the manager's certificate directory.

    Start-up waits `wait` seconds for them and for `ca.crt`, then fails. The bytes of `ca.crt` are published as
    `serve_self_signed` describes, except that without `inject` no webhook configuration is touched.
    """
    if every <= 0:
        raise Error("serve_provided needs every > 0")
    injector = Injector(mgr, labels=inject, crds=crds, config_map=config_map, config_map_labels=config_map_labels or {})
    bundle = b""

    @mgr.startup
    async def await_certificate() -> None:
        nonlocal bundle
        bundle = await _when_provided(mgr.cert_dir, wait)
        await injector.publish(lambda _: bundle)

    @mgr.task(name="certificate", every=every, on="all")
    async def publish_authority() -> None:
        nonlocal bundle
        try:
            bundle = await asyncio.to_thread(_provided, mgr.cert_dir)
        finally:  # while the file is damaged, the last good bundle stands
            await injector.publish(lambda _: bundle)


async def _when_provided(directory: Path, wait: float) -> bytes:
    deadline, said = time.monotonic() + wait, LogOnce(log)
    while True:
        try:
            return await asyncio.to_thread(_provided, directory)
        except Error as error:
            if time.monotonic() >= deadline:
                raise Error(f"no serving certificate after {wait:g}s: {error}") from None
            said.log(logging.INFO, "waiting for the serving certificate: %s", error)
        await asyncio.sleep(0.25)


def _provided(directory: Path) -> bytes:
    """The CA bundle, if all three files are there."""
    content = {}
    for file in (directory / "ca.crt", directory / "tls.crt", directory / "tls.key"):
        content[file.name] = read_file(file, "the file")
        try:
            if file.suffix == ".crt":
                certificates(content[file.name])
            else:
                load_key(content[file.name])
        except Error as error:
            raise Error(f"{file}: {error}") from None
    return content["ca.crt"]
