"""AWS: an IAM user for each request."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials.platforms import aws_formats as formats
from windvane.operators.cloud_credentials.platforms import base
from windvane.operators.cloud_credentials.platforms.aws_formats import KEY_ID, SECRET_KEY, Spec
from windvane.operators.cloud_credentials.platforms.aws_iam import READ_ONLY, Iam, clients
from windvane.operators.cloud_credentials.platforms.base import Content, Data, Facts, Job, NeedsRepair
from windvane.operators.cloud_credentials.platforms.cloud import CloudError, Readers

log = logging.getLogger(__name__)

_ADVICE = "if organisation policies make the simulation wrong, choose the mode Mint or Passthrough explicitly"


class Aws(base.Minting[Spec]):
    name = "AWS"
    prefix = "AWS"
    root = "aws-creds"
    spec = Spec
    token_path = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    identity_field = "user"

    def copy(self, root: Data) -> Content:
        key = base.pick(root, [KEY_ID, SECRET_KEY])
        return formats.with_key(key[KEY_ID], key[SECRET_KEY], "")

    def federated(self, spec: Spec, path: str, facts: Facts) -> Content | None:
        return formats.with_role(spec.role_arn, path) if spec.role_arn else None

    def looks_minted(self, held: Data, annotations: Mapping[str, str], identity: str) -> bool:
        key, applied = formats.key_in(held), annotations.get(formats.POLICY_ANNOTATION, "")
        return key is not None and identity in applied and formats.with_key(*key, applied).over(held) == held

    def holds_own_key(self, job: Job) -> bool:
        # A copy of an earlier root passes too. Only IAM can tell those apart.
        roots = (job.root.data or {}).get(KEY_ID, b"").strip()
        return any(key and key[0] != roots for key in map(formats.key_in, job.held))

    async def probe(self, root: Data, facts: Facts) -> str:
        async with clients(self._http, facts, root) as (iam,):
            if not (for_minting := await iam.denied(formats.TO_MINT)):
                return base.MINT
            log.info("the root credential cannot mint, being denied %s; %s", ", ".join(for_minting), _ADVICE)
            if not (denied := await iam.denied(formats.TO_PASS_THROUGH, region=facts.region)):
                return base.PASSTHROUGH
        log.warning("the root credential cannot be passed through, being denied %s; %s", ", ".join(denied), _ADVICE)
        return base.INSUFFICIENT

    async def vouch(self, job: Job, spec: Spec, root: Data) -> None:
        if not job.trusted:
            async with clients(self._http, job.facts, root) as (iam,):
                if denied := await iam.denied(spec.allowed, region=job.facts.region):
                    raise wv.Error(f"{job.root} is denied {base.some(denied)}; {_ADVICE}")

    async def mint(self, job: Job, spec: Spec, *, repair: bool) -> None:
        if repair:
            self.copy(job.root.present())  # names a missing key, before a name is chosen
        name = self.identity(job.recorded) or formats.user_name(job.facts, job.name)
        policy_name = base.text(job.recorded, "policy") or f"{name}-policy"
        if (job.recorded.get("user"), job.recorded.get("policy")) != (name, policy_name):
            await job.record(self.status(user=name, policy=policy_name))
        read_only = await job.reader(READ_ONLY)
        if read_only is None and job.root.data is None:
            raise NeedsRepair
        async with clients(self._http, job.facts, job.root.data, read_only) as iams:

            def writer() -> Iam:
                if not repair:
                    raise NeedsRepair
                return iams[-1]

            readers = Readers(iams)
            user = await _user(name, job.facts, readers, writer)
            policy = formats.policy(spec, user["Arn"])
            stored = await readers.read(lambda iam: iam.find("get_user_policy", UserName=name, PolicyName=policy_name))
            if stored is None or not formats.same_policy(stored["PolicyDocument"], policy):
                await writer().call("put_user_policy", UserName=name, PolicyName=policy_name, PolicyDocument=policy)
            await job.deliver(formats.with_key(*await _key(name, job, readers, writer), policy))

    async def deprovision(self, job: Job) -> None:
        name = self.identity(job.recorded)
        policy_name = base.text(job.recorded, "policy") or f"{name}-policy"
        async with clients(self._http, job.facts, job.root.present()) as (iam,):
            await iam.find("delete_user_policy", UserName=name, PolicyName=policy_name)
            for key_id in await iam.key_ids(name):
                await iam.find("delete_access_key", UserName=name, AccessKeyId=key_id)
            await iam.find("delete_user", UserName=name)
        log.info("deleted the IAM user %s", name)


async def _user(name: str, facts: Facts, readers: Readers[Iam], writer: Callable[[], Iam]) -> dict[str, Any]:
    found = await readers.read(lambda iam: iam.find("get_user", UserName=name))
    if found is None:
        boundary = (await writer().call("get_user"))["User"].get("PermissionsBoundary")
        bounded = {"PermissionsBoundary": boundary["PermissionsBoundaryArn"]} if boundary else {}
        try:
            found = await writer().call("create_user", UserName=name, **bounded)
            log.info("created the IAM user %s", name)
        except CloudError as error:
            if error.code != "EntityAlreadyExists":  # IAM's reads lag behind its writes
                raise
            found = await writer().call("get_user", UserName=name)
    user: dict[str, Any] = found["User"]
    tagged = {each["Key"].lower(): each["Value"] for each in user.get("Tags", ())}  # a user's tag keys ignore case
    tags = formats.tags(facts)
    if missing := [{"Key": key, "Value": value} for key, value in tags.items() if tagged.get(key.lower()) != value]:
        await writer().call("tag_user", UserName=name, Tags=missing)
    return user


async def _key(name: str, job: Job, readers: Readers[Iam], writer: Callable[[], Iam]) -> tuple[bytes, bytes]:
    """The key that a Secret of the request holds if it is the user's, else a new one in place of all others."""
    ids = await readers.read(lambda iam: iam.key_ids(name))
    for key in map(formats.key_in, job.held):
        if key is not None and key[0] in map(str.encode, ids):
            return key
    for key_id in ids:
        await writer().find("delete_access_key", UserName=name, AccessKeyId=key_id)
    created = (await writer().call("create_access_key", UserName=name))["AccessKey"]
    log.info("created a key for the IAM user %s, in place of %d", name, len(ids))
    return created["AccessKeyId"].encode(), created["SecretAccessKey"].encode()
