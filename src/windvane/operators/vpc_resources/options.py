"""The command line."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta

import windvane as wv
from windvane import Flag

SELF_SIGNED_VARIABLE = "SELF_SIGNED_WEBHOOKS"

Count = Annotated[int, Meta(ge=1)]
Rate = Annotated[float, Meta(ge=0)]
Burst = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0)]


def _role(text: str) -> str:
    arn = text.strip('"')
    if arn and not re.fullmatch(r"arn:[a-z0-9-]+:iam::[0-9]+:role/\S+", arn):
        raise ValueError("expected arn:PARTITION:iam::ACCOUNT:role/NAME")
    return arn


def _region(text: str) -> str:
    return "" if text == "CLUSTER_REGION" else text  # the placeholder in upstream's Deployment


def _vpc(text: str) -> str:
    if text and not re.fullmatch(r"vpc-[0-9a-f]+", text):  # no search would find anything
        raise ValueError("expected the id of a VPC, such as vpc-0123456789abcdef0")
    return text


def _cluster(text: str) -> str:
    if re.search(r"[*?\\\x00-\x1f]", text):
        raise ValueError("EC2 would read it as a pattern, which could match other clusters")
    return text


class Options(wv.Model):
    cluster_name: Annotated[str, Flag(help="goes into the tags of interfaces", parse=_cluster, metavar="NAME")]
    vpc_id: Annotated[str, Flag(help="confines searches and clean-up to this VPC", parse=_vpc, metavar="ID")] = ""
    aws_region: Annotated[str, Flag(help="else AWS_REGION, then as the SDK finds it", parse=_region)] = ""
    role_arn: Annotated[str, Flag(help="a role to assume for EC2 calls", parse=_role, metavar="ARN")] = ""
    instance_limits_file: Annotated[Path | None, Flag(help="CSV rows that add to the built-in limits")] = None
    min_cooldown_seconds: Annotated[Rate, Flag(help="the least time before a released address is reused")] = 30
    eni_cleanup_interval_seconds: Annotated[Seconds, Flag(help="between sweeps for leaked interfaces")] = 1800
    ec2_lag_seconds: Annotated[Seconds, Flag(help="how long EC2's answers may be behind its own changes")] = 300

    metrics_addr: Annotated[str, Flag(help="the older name of --metrics-bind-address")] = ":8080"
    introspect_bind_addr: Annotated[str, Flag(help="serves /resources/all; 0 turns it off")] = ":22775"
    enable_profiling: Annotated[bool, Flag(help="opens the debug port at localhost:6060")] = False
    health_check_timeout: Annotated[Seconds, Flag(help="seconds without progress before /healthz fails")] = 28
    self_signed_webhooks: Annotated[
        bool | None,
        Flag("self-signed-webhooks", env=SELF_SIGNED_VARIABLE, help="issue and inject the webhooks' certificate"),
    ] = None

    enable_leader_election: Annotated[bool, Flag(help="the older name of --leader-elect")] = False
    leader_lease_duration_seconds: Annotated[Seconds, Flag(help="how long standbys wait for a silent leader")] = 30
    leader_lease_renew_deadline: Annotated[Seconds, Flag(help="seconds that a leader acts without renewing")] = 15
    leader_lease_retry_period: Annotated[Seconds, Flag(help="seconds between renewals")] = 5

    log_level: Annotated[str, Flag(help="debug; anything else is info")] = "info"
    log_file: Annotated[str, Flag(help="stderr, stdout or a path")] = "stderr"
    enable_dev_logging: Annotated[bool, Flag(help="adds a stack trace to warnings and errors")] = False

    page_limit: Annotated[Count, Flag(help="pods in each page of a list")] = 1000
    describe_eni_page_size: Annotated[int, Meta(ge=5, le=1000), Flag(help="interfaces in a page of a search")] = 1000
    apiserver_qps: Annotated[Rate, Flag(help="requests a second to the API server; 0 is unlimited")] = 20
    apiserver_burst: Annotated[Burst, Flag(help="requests allowed at once above that")] = 30
    user_client_qps: Annotated[Rate, Flag(help="calls a second to EC2; 0 is unlimited")] = 12
    user_client_burst: Annotated[Burst, Flag(help="calls allowed at once above that")] = 18
    instance_client_qps: Annotated[Rate, Flag(help="the same for calls made without --role-arn's role")] = 12
    instance_client_burst: Annotated[Burst, Flag(help="calls allowed at once above that")] = 18
    max_pod_reconcile: Annotated[Count, Flag(help="pods served at once")] = 20
    max_node_reconcile: Annotated[Count, Flag(help="CNINodes kept at once")] = 10
    node_mgr_workers: Annotated[Count, Flag(help="nodes set up at once")] = 10

    enable_windows_prefix_delegation: Annotated[bool, Flag(help="lets the ConfigMap's key of that name apply")] = False
    disable_controller: Annotated[bool, Flag(help="runs only the cleaner, for every cluster in --vpc-id")] = False

    def __post_init__(self) -> None:
        if self.disable_controller and not self.vpc_id:
            raise ValueError("--disable-controller needs --vpc-id, or the cleaner would sweep the whole region")
