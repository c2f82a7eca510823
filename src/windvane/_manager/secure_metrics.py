"""`/metrics` over TLS, for callers whom the API server knows and allows."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from windvane._base.address import Address
from windvane._base.errors import ApiError, Denied, Error
from windvane._client.cluster import Cluster
from windvane._inspect.statistics import Registry
from windvane._model import codec
from windvane._model.base import Model
from windvane._plan.access import Rule
from windvane._plan.plan import Plan
from windvane._serve.routes import Route, serve_routes

log = logging.getLogger("windvane.serve")

_WHO, _MAY = "authentication.k8s.io", "authorization.k8s.io"
RULES = (
    Rule(verbs=frozenset(["create"]), group=_WHO, resource="tokenreviews"),
    Rule(verbs=frozenset(["create"]), group=_MAY, resource="subjectaccessreviews"),
)
_AT_ONCE = 4  # anybody can ask, and their reviews must not use up the operator's requests


class _Verdict(Model):
    authenticated: bool = False
    allowed: bool = False
    user: dict[str, Any] = {}  # noqa: RUF012


class _Review(Model):
    status: _Verdict = _Verdict()


def routes(cluster: Cluster, registry: Registry) -> dict[str, Route]:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def review(group: str, kind: str, spec: Mapping[str, object]) -> _Verdict:
        body = codec.encode({"apiVersion": f"{group}/v1", "kind": kind, "spec": spec})
        async with slots:
            answer = await cluster.transport.request("POST", f"/apis/{group}/v1/{kind.lower()}s", body=body)
        return codec.decode(answer, _Review).status

    async def admit(header: str) -> None:
        scheme, _, token = header.strip().partition(" ")
        if scheme.lower() != "bearer" or not token.isascii() or not token:
            raise Denied("Unauthorized", code=401)
        if not (known := await review(_WHO, "TokenReview", {"token": token.strip()})).authenticated:
            raise Denied("Unauthorized", code=401)
        question = {"user" if name == "username" else name: value for name, value in known.user.items()}
        question["nonResourceAttributes"] = {"path": "/metrics", "verb": "get"}
        if not (await review(_MAY, "SubjectAccessReview", question)).allowed:
            raise Denied(f"{question.get('user')} may not get /metrics")

    async def scrape(_: Mapping[str, str], headers: Mapping[str, str]) -> bytes:
        from prometheus_client import generate_latest

        try:
            await admit(headers.get("Authorization", ""))
        except ApiError as error:
            log.warning("cannot check who asks for /metrics: %s", error)
            raise Denied("the API server could not be asked who you are", code=503) from None
        return await asyncio.to_thread(generate_latest, registry())

    return {"/metrics": scrape}


@asynccontextmanager
async def serving(plan: Plan, served: Mapping[str, Route], address: Address) -> AsyncIterator[Address]:
    """The metrics port under `--metrics-secure`. Gives its address, as bound."""
    async with AsyncExitStack() as stack:
        if (folder := plan.flags.metrics_cert_path) is None:
            import tempfile

            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="windvane-metrics-")))
            await asyncio.to_thread(_self_sign, folder)
        async with serve_routes(address, served, cert_dir=folder, timeouts=plan.settings.timeouts) as bound:
            yield bound


def _self_sign(folder: Path) -> None:
    try:
        from windvane._base.certificates import Authority
    except ImportError:
        raise Error("--metrics-secure needs --metrics-cert-path, or windvane[pki] to make a certificate") from None
    Authority().serve(folder)
