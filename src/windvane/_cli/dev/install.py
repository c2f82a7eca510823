"""Makes the cluster match one version of an operator: its CRDs, an account with its roles, and its webhooks."""

import asyncio
from contextlib import aclosing, suppress
from urllib.parse import quote, urlsplit

from windvane._base.address import is_loopback
from windvane._base.certificates import Authority
from windvane._base.errors import ApiError, Error
from windvane._base.files import replace_file
from windvane._cli.dev.cluster import MANAGER, WEBHOOKS, Developer
from windvane._cli.dev.session import Session, say
from windvane._local.accounts import in_effect, kubeconfig_for
from windvane._local.admin import Json
from windvane._local.admission import CONFIGURATIONS, follow_with_marker, webhooks_in_effect
from windvane._local.names import CRDS, Schemas
from windvane._local.provisions import stand_ins, webhook_endpoint
from windvane._manifests.names import NAME_LABEL, Names
from windvane._manifests.rbac import rbac
from windvane._manifests.webhooks import crds, webhook_configurations
from windvane._plan.plan import Plan

_SESSION_LABEL = "dev.windvane/session"


async def install(session: Session, plan: Plan) -> None:
    """Also writes the operator's kubeconfig. Raises `Error`."""
    async with aclosing(Developer(session.target.connect(), session.ledger)) as developer:
        await _Installer(session, plan, developer).install()


class _Installer:
    def __init__(self, session: Session, plan: Plan, developer: Developer) -> None:
        self._session, self._plan, self._developer = session, plan, developer
        self._names = Names.of(plan)
        self._suffix = f".dev-{session.id}"
        self._wanted: set[str] = set()

    async def install(self) -> None:
        plan, developer, existing = self._plan, self._developer, self._session.existing
        url, ca = webhook_endpoint(plan, Authority())
        definitions = crds(plan, url=url, ca=ca)
        if existing:
            await self._look_for_deployment()
        for crd in definitions:
            await self._define(crd)
        for crd in await stand_ins(developer, plan):
            if existing:  # it would stand in the way of the real one
                say(f"this cluster has no CRD {crd['metadata']['name']}: install it from its own project")
            else:
                say(f"{crd['metadata']['name']} gets a CRD with no schema; if it is your kind, add define=True to it")
                await self._define(crd)
        schemas = Schemas(developer)
        for model in plan.models:
            await schemas.check(model)
        for namespace in plan.namespaces:
            if await developer.make_namespace(namespace) and existing:
                say(f"created the namespace {namespace}, which will stay")
        await self._grant()
        configurations = webhook_configurations(plan, url=url, ca=ca)
        if configurations and existing and not await self._can_call_us():
            say("webhooks are NOT registered, as this cluster cannot call this machine: try them without --existing")
            configurations = []
        for each in configurations:
            await self._lend(each, self._suffix)
        await developer.remove(set(self._session.ledger.read_text().split()) - self._wanted)
        await webhooks_in_effect(developer, {each["kind"] for each in configurations})

    async def _look_for_deployment(self) -> None:
        names = self._names
        selector = quote(f"{NAME_LABEL}={names.service},!{_SESSION_LABEL}")
        for kind in CONFIGURATIONS if self._plan.webhook_address else ():
            found = await self._developer.request("GET", f"{WEBHOOKS}/{kind.lower()}s?labelSelector={selector}")
            if found["items"]:  # pki would put this machine's CA into it
                name = found["items"][0]["metadata"]["name"]
                raise Error(f"{self._plan.name} is deployed here ({kind} {name}): remove it, or leave out --existing")
        with suppress(ApiError):
            path = f"/apis/apps/v1/namespaces/{names.namespace}/deployments/{names.deployment}"
            if (await self._developer.request("GET", path))["spec"].get("replicas"):
                say(f"the Deployment {names.namespace}/{names.deployment} runs here too: scale it to 0")

    async def _define(self, crd: Json) -> None:
        name, existing = crd["metadata"]["name"], self._session.existing
        stored = await self._developer.find(f"{CRDS}/{name}")
        if stored is not None and not _written_by_us(stored):
            say(f"the CRD {name} was written by someone else, and is left as it is")
            return
        if existing and "conversion" in crd["spec"]:
            raise Error(f"the CRD {name} would be left calling a conversion webhook on this machine: drop --existing")
        await self._developer.established(await self._developer.apply(crd, "", strict=False))
        if existing and stored is None:
            say(f"created the CRD {name}, which will stay")

    async def _grant(self) -> None:
        account, *roles = rbac(self._plan)
        # On a cluster of our own the account keeps its name, which a webhook may look for.
        path = await self._lend(account, self._suffix if self._session.existing else "")
        for each in roles:
            if "roleRef" in each:
                each["roleRef"]["name"] += self._suffix
                each["subjects"][0]["name"] = account["metadata"]["name"]
            await self._lend(each, self._suffix)
            if "roleRef" in each:
                await in_effect(self._developer, each)
        config = kubeconfig_for(self._developer.connection, await self._developer.token(path), self._plan.namespace)
        replace_file(self._session.kubeconfig, config, 0o600)

    async def _lend(self, manifest: Json, suffix: str) -> str:
        metadata = manifest["metadata"]
        metadata["name"] += suffix
        metadata["labels"] = {**metadata.get("labels", {}), _SESSION_LABEL: self._session.id}
        await self._developer.apply(manifest, self._plan.namespace, strict=False)
        self._wanted.add(path := await self._developer.path(manifest, self._plan.namespace))
        return path

    async def _can_call_us(self) -> bool:
        """A webhook that cannot be reached would refuse other people's writes.

        A loopback address is no proof: the API server may be in a container, or at the end of a tunnel.
        """
        if not is_loopback(urlsplit(self._developer.connection.server).hostname or ""):
            return False
        called = asyncio.Event()

        def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            called.set()
            writer.close()

        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            await follow_with_marker(self._developer, CONFIGURATIONS[1], server.sockets[0].getsockname()[1])
        return called.is_set()


def _written_by_us(crd: Json) -> bool:
    """A label would not do: it survives when a real installation is applied over ours."""
    entries = crd["metadata"].get("managedFields", ())
    return {each.get("manager") for each in entries if "f:spec" in each.get("fieldsV1", {})} == {MANAGER}
