"""AWS: an IAM user for each request."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials.platforms import aws_formats as formats
from windvane.operators.cloud_credentials.platforms import base, keys
from windvane.operators.cloud_credentials.platforms.aws_formats import KEY_ID, SECRET_KEY, Spec
from windvane.operators.cloud_credentials.platforms.aws_iam import READ_ONLY, Iam, clients
from windvane.operators.cloud_credentials.platforms.base import Absent, Content, Data, Facts, Job, NeedsRepair
from windvane.operators.cloud_credentials.platforms.cloud import Readers

log = logging.getLogger(__name__)

_ADVICE = "if organisation policies make the simulation wrong, choose the mode Mint or Passthrough explicitly"

Writer = Callable[..., Iam]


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

    def lags(self, error: CloudError) -> bool:
        return error.code == "NoSuchEntity"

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

            def writer(need: type[NeedsRepair] = NeedsRepair) -> Iam:
                if not repair:
                    raise need
                return iams[-1]

            async def steps() -> None:
                listed = await readers.read(lambda iam: _keys(iam, name, job))
                user = await self._user(name, job.facts, readers, writer)
                policy, which = formats.policy(spec, user["Arn"]), {"UserName": name, "PolicyName": policy_name}
                stored = await readers.read(lambda iam: iam.find("GetUserPolicy", **which))
                if stored is None:
                    await writer(Absent).call("PutUserPolicy", PolicyDocument=policy, **which)
                elif not formats.same_policy(stored["PolicyDocument"], policy) or (repair and _changed(job, policy)):
                    await writer().call("PutUserPolicy", PolicyDocument=policy, **which)
                key, stamp = await self._key(name, job, listed, writer, repair=repair)
                content = formats.with_key(*key, policy)
                await job.deliver(replace(content, annotations={**content.annotations, **stamp}))

            readers = Readers(iams)
            await self._patiently(name, steps)

    async def deprovision(self, job: Job) -> None:
        name = self.identity(job.recorded)
        policy_name = base.text(job.recorded, "policy") or f"{name}-policy"
        async with clients(self._http, job.facts, job.root.present()) as (iam,):
            listed = await _keys(iam, name, job)
            await iam.find("DeleteUserPolicy", UserName=name, PolicyName=policy_name)
            for key_id in self._other_keys(name, listed, None):
                await iam.find("DeleteAccessKey", UserName=name, AccessKeyId=key_id)
            await iam.find("DeleteUser", UserName=name)
        log.info("deleted the IAM user %s", name)

    async def _user(self, name: str, facts: Facts, readers: Readers[Iam], writer: Writer) -> dict[str, Any]:
        found = await readers.read(lambda iam: iam.find("GetUser", UserName=name))
        if found is None:
            boundary = (await writer(Absent).call("GetUser"))["User"].get("PermissionsBoundary")
            bounded = {"PermissionsBoundary": boundary["PermissionsBoundaryArn"]} if boundary else {}
            self._unseen.put(name, None)
            try:
                found = await writer().call("CreateUser", UserName=name, **bounded)
                log.info("created the IAM user %s", name)
            except CloudError as error:
                if error.code != "EntityAlreadyExists":  # IAM's reads lag behind its writes
                    raise
                found = await writer().call("GetUser", UserName=name)
        user: dict[str, Any] = found["User"]
        tagged = {each["Key"].lower(): each["Value"] for each in user.get("Tags", ())}  # a user's tag keys ignore case
        tags = formats.tags(facts)
        if missing := [{"Key": key, "Value": value} for key, value in tags.items() if tagged.get(key.lower()) != value]:
            await writer().call("TagUser", UserName=name, Tags=missing)
        return user

    async def _key(
        self, name: str, job: Job, listed: Mapping[str, keys.State], writer: Writer, *, repair: bool
    ) -> tuple[tuple[bytes, bytes], Mapping[str, str]]:
        """The user's only key, and its stamp: the one that a Secret of the request holds, else a new one."""
        held = [*map(formats.key_in, job.held)]
        ids = [key and key[0].decode("latin-1") for key in held]
        index = keys.choose(name, ids, job.annotations, listed)
        if repair:
            for key_id in self._other_keys(name, listed, None if index is None else ids[index]):
                await writer().find("DeleteAccessKey", UserName=name, AccessKeyId=key_id)
        if index is not None and (key := held[index]):
            return key, keys.carried(job.annotations[index])
        created = (await writer().call("CreateAccessKey", UserName=name))["AccessKey"]
        self._last_keys.put(name, key_id := created["AccessKeyId"])
        log.info("created a key for the IAM user %s, in place of %d", name, len(listed))
        return (key_id.encode(), created["SecretAccessKey"].encode()), keys.stamp(name, key_id)


async def _keys(iam: Iam, name: str, job: Job) -> Mapping[str, keys.State]:
    """Raises if the root's is among them, so ask before any write."""
    listed = await iam.keys(name)
    if (job.root.data or {}).get(KEY_ID, b"").strip().decode("latin-1") in listed:
        raise keys.roots_own(name)
    return listed


def _changed(job: Job, policy: str) -> bool:
    """Whether we last applied another policy. A read that is behind may show this one from the time before."""
    applied = next((each.get(formats.POLICY_ANNOTATION, "") for each in job.annotations), "")
    try:
        return not formats.same_policy(json.loads(applied), policy)
    except (ValueError, RecursionError):
        return False
