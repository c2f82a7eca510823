"""Flags and environment."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import windvane as wv
from windvane.operators.cloud_credentials import tls
from windvane.operators.cloud_credentials.names import DEFAULT_NAMESPACE

_PLATFORMS = ("AWS", "Azure", "GCP", "OpenStack", "oVirt", "KubeVirt", "VSphere", "None")


def _one_of(name: str, choices: tuple[str, ...], help: str) -> wv.Flag:
    """Takes any case, and gives the choice's own spelling."""
    by_text = {choice.lower(): choice for choice in choices}

    def parse(text: str) -> str:
        if text.lower() not in by_text:
            raise ValueError(f"expected one of {', '.join(by_text)}")
        return by_text[text.lower()]

    return wv.Flag(name, help=help, parse=parse, metavar="|".join(by_text))


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return parse


def _label(text: str) -> str:
    if not wv.is_dns_label(text):
        raise ValueError("expected lower-case letters, digits and dashes")
    return text


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.username:
        raise ValueError("expected http(s)://HOST[:PORT][/PATH]")
    return text.rstrip("/")


def _suites(text: str) -> tuple[str, ...]:
    suites = tuple(filter(None, map(str.strip, text.split(","))))
    for suite in suites:
        tls.openssl_name(suite)
    return suites


_name = _matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", "up to 100 letters, digits, dots, dashes and underscores")
_project = _matching(r"([a-z0-9.-]+:)?[a-z0-9-]+", "a project's id")


def _address(name: str, help: str) -> wv.Flag:
    return wv.Flag(name, help=help, metavar="[HOST]:PORT")


class Options(wv.Model):
    platform: Annotated[str | None, _one_of("platform", _PLATFORMS, "the cloud (else Infrastructure's)")] = None
    credentials_mode: Annotated[
        str | None,
        _one_of("credentials-mode", ("Auto", "Mint", "Passthrough", "Manual"), "else CloudCredential's, else auto"),
    ] = None
    short_lived_tokens: Annotated[
        bool | None, wv.Flag(help="in manual mode, point Secrets at federated roles (else as Authentication says)")
    ] = None
    cluster_name: Annotated[
        str | None, wv.Flag(help="names and tags minted identities (else Infrastructure's)", parse=_name)
    ] = None
    region: Annotated[
        str | None, wv.Flag(help="the AWS region (else Infrastructure's, AWS_REGION, us-east-1)", parse=_label)
    ] = None
    gcp_project: Annotated[
        str | None, wv.Flag(help="the GCP project (else Infrastructure's, else the root key's)", parse=_project)
    ] = None
    chosen_namespace: Annotated[
        str | None, wv.Flag("namespace", help=f"its own (else POD_NAMESPACE, else {DEFAULT_NAMESPACE})", parse=_label)
    ] = None
    pod_namespace: Annotated[str | None, wv.Flag(env="POD_NAMESPACE", parse=_label)] = None

    gcp_endpoint: Annotated[str | None, wv.Flag(help="the base of Google's APIs", parse=_url, metavar="URL")] = None
    azure_endpoint: Annotated[
        str | None, wv.Flag(help="the base of Microsoft's sign-in and Graph APIs", parse=_url, metavar="URL")
    ] = None
    aws_endpoint: Annotated[
        str | None, wv.Flag(env=("AWS_ENDPOINT_URL_IAM", "AWS_ENDPOINT_URL"), help="IAM", parse=_url, metavar="URL")
    ] = None
    aws_region: Annotated[str, wv.Flag(env="AWS_REGION", parse=_label)] = "us-east-1"
    aws_ca_bundle: Annotated[Path | None, wv.Flag(env="AWS_CA_BUNDLE", help="the authorities of IAM")] = None
    trusted_ca_file: Annotated[Path, wv.Flag(help="more authorities for clouds; a change to it ends the process")] = (
        Path("/var/run/configmaps/trusted-ca-bundle/tls-ca-bundle.pem")
    )

    metrics: Annotated[str, _address("metrics-bind-address", "serves /metrics; 0 turns off both ports")] = ":2112"
    secure_metrics: Annotated[
        str, _address("secure-metrics-bind-address", "serves /metrics over TLS, to authorised callers")
    ] = ":8443"
    metrics_cert_dir: Annotated[Path, wv.Flag(help="that port opens if tls.crt and tls.key are here")] = Path(
        "/etc/tls/private"
    )
    tls_min_version: Annotated[
        Literal["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"] | None,
        wv.Flag(help="for that port and the pod identity webhook"),
    ] = None
    tls_cipher_suites: Annotated[tuple[str, ...], wv.Flag(help="IANA names, for the same", parse=_suites)] = ()
    pprof: Annotated[str, _address("pprof-bind-address", "serves diagnostics; 0 turns it off")] = "127.0.0.1:6060"
    verbosity: Annotated[int, wv.Flag("v", help="ignored: use --log-level")] = 0

    skip_election: Annotated[str, wv.Flag(env="CCO_SKIP_LEADER_ELECTION", help="any value: take no lock")] = ""
    release_version: Annotated[str, wv.Flag(env="RELEASE_VERSION", help="reported on the ClusterOperator")] = ""
    aws_webhook_image: Annotated[str, wv.Flag(env="AWS_POD_IDENTITY_WEBHOOK_IMAGE", help="deploys the webhook")] = ""
    azure_webhook_image: Annotated[str, wv.Flag(env="AZURE_POD_IDENTITY_WEBHOOK_IMAGE", help="the same")] = ""
    gcp_webhook_image: Annotated[str, wv.Flag(env="GCP_POD_IDENTITY_WEBHOOK_IMAGE", help="the same")] = ""

    @property
    def namespace(self) -> str:
        return self.chosen_namespace or self.pod_namespace or DEFAULT_NAMESPACE

    @property
    def webhook_images(self) -> dict[str, str]:
        """By platform, for those that have one."""
        images = {"AWS": self.aws_webhook_image, "Azure": self.azure_webhook_image, "GCP": self.gcp_webhook_image}
        return {platform: image for platform, image in images.items() if image}
