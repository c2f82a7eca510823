"""`/metrics` over TLS, for callers whom the API server knows and allows."""

import asyncio
import logging
import os
from collections.abc import Mapping
from functools import partial

from prometheus_client import generate_latest

import windvane as wv
from windvane.kinds.authentication_v1 import TokenReview, TokenReviewSpec
from windvane.kinds.authorization_v1 import NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec
from windvane.operators.cloud_credentials import tls
from windvane.operators.cloud_credentials.options import Options

log = logging.getLogger(__name__)


def declare(mgr: wv.Manager, options: Options) -> None:
    if "0" in (options.metrics, options.secure_metrics):
        return
    # Declared even without a certificate, since the pod may be given one that this machine lacks.
    tokens, access = mgr.api(TokenReview, "create"), mgr.api(SubjectAccessReview, "create")
    if not all(os.access(options.metrics_cert_dir / name, os.F_OK) for name in ("tls.crt", "tls.key")):
        return

    async def admit(header: str) -> None:
        scheme, _, token = header.strip().partition(" ")
        if scheme.lower() != "bearer" or not token.isascii():
            raise wv.Denied("Unauthorized", code=401)
        known = token and (await tokens.create(TokenReview(spec=TokenReviewSpec(token=token.strip())))).status
        if not known or not known.authenticated or (user := known.user) is None:
            raise wv.Denied("Unauthorized", code=401)
        question = SubjectAccessReviewSpec(
            user=user.username,
            uid=user.uid,
            groups=user.groups,
            extra=user.extra,
            non_resource_attributes=NonResourceAttributes(path="/metrics", verb="get"),
        )
        answer = (await access.create(SubjectAccessReview(spec=question))).status
        if answer is None or not answer.allowed:
            raise wv.Denied(f"{user.username} may not get /metrics")

    async def scrape(_: Mapping[str, str], headers: Mapping[str, str]) -> bytes:
        try:
            await admit(headers.get("Authorization", ""))
        except wv.ApiError as error:
            log.warning("cannot check who asks for /metrics: %s", error)
            raise wv.Denied("the API server could not be asked who you are", code=503) from None
        return await asyncio.to_thread(generate_latest, mgr.metrics)

    restrict = partial(tls.restrict, options.tls_min_version, options.tls_cipher_suites)
    try:
        mgr.serve(options.secure_metrics, {"/metrics": scrape}, cert_dir=options.metrics_cert_dir, tls=restrict)
    except wv.Error as error:
        raise wv.Error(f"--secure-metrics-bind-address: {error}") from None
