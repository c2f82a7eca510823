"""GCP: a service account for each request."""

import asyncio
import base64
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Set

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials.platforms import base, keys
from windvane.operators.cloud_credentials.platforms import gcp_formats as formats
from windvane.operators.cloud_credentials.platforms.base import Absent, Content, Data, Facts, Job, NeedsRepair
from windvane.operators.cloud_credentials.platforms.cloud import CloudHttp, Readers
from windvane.operators.cloud_credentials.platforms.gcp_api import IAM, PROJECTS, Google, Memory
from windvane.operators.cloud_credentials.platforms.gcp_formats import FILE, Spec

log = logging.getLogger(__name__)

_READ_ONLY = "cloud-credential-operator-gcp-ro-creds"
_POLICY_ATTEMPTS = 5

Writer = Callable[..., Google]
Creator = Callable[[str, str, object], Awaitable[None]]


class Gcp(base.Minting[Spec]):
    name = "GCP"
    prefix = "GCP"
    root = "gcp-credentials"
    spec = Spec
    token_path = base.OPENSHIFT_TOKEN_PATH
    identity_field = "serviceAccountID"

    def __init__(self, http: CloudHttp) -> None:
        super().__init__(http)
        self._memory = Memory()
        self._policy = asyncio.Lock()  # a project has one policy, and our own workers need not fight over it

    def copy(self, root: Data) -> Content:
        return Content(base.pick(root, [FILE]))

    def federated(self, spec: Spec, path: str, facts: Facts) -> Content | None:
        return formats.external_account(spec, path, facts.universe) if spec.service_account_email else None

    def identity(self, recorded: Mapping[str, object]) -> str:
        account = super().identity(recorded)
        if not re.fullmatch(r"[\w.-]*", account):
            raise wv.Error("status.providerStatus.serviceAccountID is not the id of a service account")
        return account

    def looks_minted(self, held: Data, annotations: Mapping[str, str], identity: str) -> bool:
        key = formats.key_in(held)
        return key is not None and key["client_email"].startswith(f"{identity}@") and formats.has_private_key(key)

    def holds_own_key(self, job: Job) -> bool:
        return any(self.looks_minted(held, {}, self.identity(job.recorded)) for held in job.held)

    def lags(self, error: CloudError) -> bool:
        return error.code in ("NOT_FOUND", "ABORTED") or (error.status == 400 and "does not exist" in error.said)

    async def probe(self, root: Data, facts: Facts) -> str:
        (google,) = self._clients(facts, root)
        for grade, permissions in ((base.MINT, formats.TO_MINT), (base.PASSTHROUGH, formats.TO_PASS_THROUGH)):
            if not (missing := await google.lacking(permissions) or await google.disabled(permissions)):
                return grade
            level = logging.INFO if grade == base.MINT else logging.WARNING
            log.log(level, "the root credential is not good for %s, for want of %s", grade, ", ".join(missing))
        return base.INSUFFICIENT

    async def vouch(self, job: Job, spec: Spec, root: Data) -> None:
        clients = await self._preferred(job)
        if lacking := await clients[-1].lacking(await _permissions(spec, Readers(clients))):
            raise wv.Error(f"{job.root} lacks {base.some(lacking)}")

    async def mint(self, job: Job, spec: Spec, *, repair: bool) -> None:
        if repair:
            self.copy(job.root.present())  # names a missing key
        clients = await self._preferred(job)
        readers, project = Readers(clients), clients[-1].project

        def writer(need: type[NeedsRepair] = NeedsRepair) -> Google:
            if not repair:
                raise need
            return clients[-1]

        await _permissions(spec, readers)
        account = self.identity(job.recorded) or formats.account_id(job.facts.cluster_name, job.name)
        stored_role = base.text(job.recorded, "roleID")
        role = stored_role or (formats.role_id(project, job.name) if spec.permissions else "")
        if (account, role) != (self.identity(job.recorded), stored_role):
            await job.record(self.status(serviceAccountID=account, **({"roleID": role} if role else {})))

        email = _email(account, project, job)
        path = f"projects/{project}/serviceAccounts/{email}"

        async def create(what: str, parent: str, body: object) -> None:
            try:
                await writer(Absent).call(what, IAM, "POST", parent, body, write=True)
            except CloudError as error:
                if error.code == "ALREADY_EXISTS" or error.uncertain or error.status >= 500:
                    self._unseen.put(account, None)
                if error.code != "ALREADY_EXISTS":
                    raise
                raise CloudError(f"{what}: it exists, but cannot be read yet", code="NOT_FOUND") from None
            self._unseen.put(account, None)

        async def steps() -> None:
            if await readers.read(lambda google: google.find("getting the account", path)) is None:
                details = {"displayName": formats.title(job.facts.cluster_name, job.name)}
                body = {"accountId": account, "serviceAccount": details}
                await create(f"creating the account {account}", path.rpartition("/")[0], body)
                log.info("created the service account %s", email)
            roles = set(spec.predefined_roles)
            if spec.permissions:
                roles.add(name := formats.role_name(f"projects/{project}/roles/{role}"))
                await _role(name, formats.title(project, job.name), set(spec.permissions), readers, writer, create)
            await self._bind(email, roles, readers, writer)
            await job.deliver(await self._key(job, account, path, readers, writer, repair=repair))

        await self._patiently(account, steps)

    async def deprovision(self, job: Job) -> None:
        (google,), account = self._clients(job.facts, job.root.present()), self.identity(job.recorded)
        email = _email(account, google.project, job)

        async def steps() -> None:
            try:
                path = f"projects/{google.project}/serviceAccounts/{email}"
                await google.call("deleting the account", IAM, "DELETE", path, write=True)
            except CloudError as error:
                if error.code != "NOT_FOUND" or account in self._unseen:
                    raise

        await self._bind(email, set(), Readers([google]), lambda: google)
        await self._patiently(account, steps)
        log.info("deleted the service account %s", email)

    async def _preferred(self, job: Job) -> list[Google]:
        """The read-only credential if there is one, and then the root if there is one."""
        held = [each for each in (await job.reader(_READ_ONLY), job.root.data) if each is not None]
        if not held:
            raise NeedsRepair
        return self._clients(job.facts, *held)

    def _clients(self, facts: Facts, *held: Data) -> list[Google]:
        files = [formats.file_in(each) or {} for each in held]
        if not files[-1]:
            raise CloudError(f"{FILE} is missing, or is not a credentials file of Google's", refused=True)
        project = facts.project or str(files[-1].get("project_id", ""))
        if not re.fullmatch(r"\w[\w.:-]*", project):
            raise wv.Error("neither Infrastructure nor the root key names a project: pass --gcp-project")
        return [Google(self._http, self._memory, file, project) for file in files]

    async def _bind(self, email: str, roles: Set[str], readers: Readers[Google], writer: Writer) -> None:
        async with self._policy:
            for attempt in range(1, _POLICY_ATTEMPTS + 1):
                policy = formats.bound(await readers.read(Google.policy), email, roles)
                if policy is None:
                    return
                path = f"projects/{writer().project}:setIamPolicy"
                try:
                    await writer().call("setting the policy", PROJECTS, "POST", path, {"policy": policy}, write=True)
                    return
                except CloudError as error:
                    if error.status != 409 or attempt == _POLICY_ATTEMPTS:
                        raise
                await asyncio.sleep(0.1 * attempt)

    async def _key(
        self, job: Job, account: str, path: str, readers: Readers[Google], writer: Writer, *, repair: bool
    ) -> Content:
        """The account's only key: the one that a Secret of the request holds, else a new one."""
        parent, query = f"{path}/keys", {"keyTypes": "USER_MANAGED"}
        page = await readers.read(lambda google: google.call("listing keys", IAM, "GET", parent, query=query))
        listed = {each["name"].rpartition("/")[2]: formats.key_state(each) for each in page.get("keys", ())}
        whole = (formats.key_in(each) if self.looks_minted(each, {}, account) else None for each in job.held)
        ids = [key["private_key_id"] if key else None for key in whole]
        index = keys.choose(account, ids, job.annotations, listed)
        if repair:
            for key_id in self._other_keys(account, listed, None if index is None else ids[index]):
                await writer().delete("deleting a key", f"{parent}/{key_id}")
        if index is not None:
            return Content({FILE: job.held[index][FILE]}, keys.carried(job.annotations[index]))
        created = await writer().call("creating a key", IAM, "POST", parent, {}, write=True)
        data = {FILE: base64.b64decode(created["privateKeyData"])}
        self._last_keys.put(account, key_id := (formats.key_in(data) or {}).get("private_key_id", ""))
        log.info("created a key for the service account %s, in place of %d", account, len(listed))
        return Content(data, keys.stamp(account, key_id))


def _email(account: str, project: str, job: Job) -> str:
    """Raises if it is the root's."""
    email, root = formats.email(account, project), formats.file_in(job.root.data or {}) or {}
    if root.get("client_email") == email or f"/{email}:" in str(root.get("service_account_impersonation_url")):
        raise keys.roots_own(account)
    return email


async def _permissions(spec: Spec, readers: Readers[Google]) -> set[str]:
    """All that the request asks for. Raises for an unknown role, and for a service that is not enabled."""
    permissions = set(spec.permissions)
    for name in [formats.role_name(each) for each in spec.predefined_roles]:
        permissions.update(await _expanded(name, readers))
    checked = permissions and not spec.skip_service_check
    if checked and (disabled := await readers.read(lambda google: google.disabled(permissions))):
        raise wv.Error(f"these services are not enabled: {base.some(disabled)}; enable them, or set skipServiceCheck")
    return permissions


async def _expanded(name: str, readers: Readers[Google]) -> list[str]:
    role = await readers.read(lambda google: google.find(f"getting {name}", name))
    if role is None:
        raise wv.Error(f"the role {name} does not exist")
    return list(role.get("includedPermissions", ()))


async def _role(
    name: str, title: str, permissions: Set[str], readers: Readers[Google], writer: Writer, create: Creator
) -> None:
    """Other clusters of the project share it, so it only ever gains permissions."""
    role = await readers.read(lambda google: google.find("getting the custom role", name))
    if role is None:
        parent, _, role_id = name.rpartition("/")
        body = {"roleId": role_id, "role": {"title": title, "stage": "GA", "includedPermissions": sorted(permissions)}}
        await create(f"creating the custom role {role_id}", parent, body)
        return
    if role.get("deleted"):
        guard = {"etag": role["etag"]}
        role = await writer().call("undeleting the custom role", IAM, "POST", f"{name}:undelete", guard, write=True)
    if not permissions <= (included := set(role.get("includedPermissions", ()))):
        body = {"includedPermissions": sorted(included | permissions), "etag": role["etag"]}
        mask = {"updateMask": "includedPermissions"}
        await writer().call("widening the custom role", IAM, "PATCH", name, body, mask, write=True)
