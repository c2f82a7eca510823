"""AWS without I/O: what a request says, and the names, policy, tags and Secrets that follow from it."""

import json
from collections.abc import Mapping
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials.names import GROUP
from windvane.operators.cloud_credentials.platforms.base import Content, Data, Facts, joined, random_suffix

KEY_ID, SECRET_KEY, FILE = "aws_access_key_id", "aws_secret_access_key", "credentials"
POLICY_ANNOTATION = f"{GROUP}/aws-policy-last-applied"
TOKEN_FILE = "web_identity_token_file"


def _actions(**by_service: str) -> tuple[str, ...]:
    return tuple(f"{service}:{action}" for service, actions in by_service.items() for action in actions.split())


TO_MINT = _actions(
    iam="""CreateAccessKey CreateUser DeleteAccessKey DeleteUser DeleteUserPolicy GetUser GetUserPolicy ListAccessKeys
        PutUserPolicy TagUser SimulatePrincipalPolicy"""
)
TO_PASS_THROUGH = _actions(
    iam="GetUser GetUserPolicy ListAccessKeys SimulatePrincipalPolicy",
    tag="GetResources",
    route53="ListHostedZones ChangeResourceRecordSets",
    elasticloadbalancing="DescribeLoadBalancers DescribeTargetGroups RegisterInstancesWithLoadBalancer RegisterTargets",
    ec2="""DescribeImages DescribeVpcs DescribeSubnets DescribeAvailabilityZones DescribeSecurityGroups
        DescribeInstances RunInstances TerminateInstances""",
    s3="""CreateBucket DeleteBucket PutBucketTagging GetBucketTagging PutEncryptionConfiguration
        GetEncryptionConfiguration PutLifecycleConfiguration GetLifecycleConfiguration GetBucketLocation ListBucket
        GetObject PutObject DeleteObject ListBucketMultipartUploads AbortMultipartUpload""",
)


class Statement(wv.Model):
    effect: str = ""
    action: tuple[str, ...] = ()
    resource: str = ""
    policy_condition: Mapping[str, Mapping[str, Any]] = {}


class Spec(wv.Model):
    statement_entries: tuple[Statement, ...] = ()
    role_arn: str = wv.field(default="", name="stsIAMRoleARN")

    @property
    def allowed(self) -> list[str]:
        entries = (each for each in self.statement_entries if each.effect != "Deny")
        return list(dict.fromkeys(action for each in entries for action in each.action))


def user_name(facts: Facts, request: str) -> str:
    return joined(facts.cluster_name[:20], request[:37], random_suffix())


def tags(facts: Facts) -> dict[str, str]:
    if facts.cluster_name:
        return {**dict(facts.tags), f"kubernetes.io/cluster/{facts.cluster_name}": "owned"}
    return {**dict(facts.tags), "openshiftClusterID": facts.cluster_id}


def policy(spec: Spec, user_arn: str) -> str:
    statements: list[dict[str, object]] = [
        {"Effect": each.effect, "Action": each.action, "Resource": each.resource}
        | ({"Condition": each.policy_condition} if each.policy_condition else {})
        for each in spec.statement_entries
    ]
    statements.append({"Effect": "Allow", "Action": ["iam:GetUser"], "Resource": user_arn})
    return json.dumps({"Version": "2012-10-17", "Statement": statements}, separators=(",", ":"))


def same_policy(stored: object, wanted: str) -> bool:
    """`stored` is as the SDK parsed it. Python alone would take `true` for `1`."""
    return json.dumps(stored, sort_keys=True) == json.dumps(json.loads(wanted), sort_keys=True)


def with_key(key_id: bytes, secret: bytes, applied: str) -> Content:
    file = b"[default]\naws_access_key_id = %s\naws_secret_access_key = %s" % (key_id, secret)
    return Content({KEY_ID: key_id, SECRET_KEY: secret, FILE: file}, {POLICY_ANNOTATION: applied})


def key_in(held: Data) -> tuple[bytes, bytes] | None:
    """None for a lost key: where the file and the two values disagree, there is no telling which is right.

    Whatever else has been added or removed is no reason to revoke a key.
    """
    lines = [[part.strip() for part in line.split(b"=", 1)] for line in held.get(FILE, b"").splitlines()]
    ids, secrets = (
        {held.get(name, b"").strip(), *(line[-1] for line in lines if line[:-1] == [name.encode()])} - {b""}
        for name in (KEY_ID, SECRET_KEY)
    )
    return (ids.pop(), secrets.pop()) if len(ids) == len(secrets) == 1 else None


def with_role(arn: str, path: str) -> Content:
    if not (arn + path).isprintable():
        raise wv.Error("stsIAMRoleARN and cloudTokenPath must each be one line of text")
    file = f"[default]\nsts_regional_endpoints = regional\nrole_arn = {arn}\n{TOKEN_FILE} = {path}"
    return Content({FILE: file.encode()}, drop=[KEY_ID, SECRET_KEY])
