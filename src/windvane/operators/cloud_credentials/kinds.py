"""CredentialsRequest in full, and the few fields of OpenShift's kinds that are used."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials.names import API_VERSION

_CONFIG = "config.openshift.io/v1"


class SecretRef(wv.Model):
    """The Secret to fill. Only the name and the namespace are used."""

    SCHEMA = wv.Schema(atomic=True)
    name: str = ""
    namespace: str = ""
    api_version: str = ""
    field_path: str = ""
    kind: str = ""
    resource_version: str = ""
    uid: str = ""


class RequestSpec(wv.Model):
    secret_ref: SecretRef
    provider_spec: Mapping[str, Any] | None = None
    """The permissions needed. Its kind, such as AWSProviderSpec, says on which platform."""
    cloud_token_path: str = ""
    """Where the workload finds its service account token, with short-lived tokens."""
    service_account_names: tuple[str, ...] = ()
    """For tools that set up federation. The operator does not read it."""


class RequestCondition(wv.Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_probe_time: datetime | None = None
    last_transition_time: datetime | None = None


class RequestStatus(wv.Model):
    provisioned: bool
    last_sync_generation: int
    last_sync_timestamp: datetime | None = None
    root_version: str = wv.field(default="", name="lastSyncCloudCredsSecretResourceVersion")
    infrastructure_version: str = wv.field(default="", name="lastSyncInfrastructureResourceVersion")
    provider_status: Mapping[str, Any] | None = None
    """The cloud identity that was minted for this request."""
    conditions: tuple[RequestCondition, ...] = ()


class CredentialsRequest(wv.Resource):
    """Asks for a Secret that holds cloud credentials with these permissions."""

    KIND = wv.Kind(
        API_VERSION,
        "CredentialsRequest",
        "credentialsrequests",
        define=True,
        columns={"Provisioned": ".status.provisioned", "Secret": ".spec.secretRef.name"},
    )
    spec: RequestSpec
    status: RequestStatus | None = None

    @property
    def target(self) -> wv.Key:
        return wv.Key(self.spec.secret_ref.namespace, self.spec.secret_ref.name)

    @property
    def provider_kind(self) -> str:
        """Empty if the providerSpec is missing or does not say."""
        kind = (self.spec.provider_spec or {}).get("kind")
        return kind if isinstance(kind, str) else ""

    @property
    def state(self) -> RequestStatus:
        """The status, or that of a request which nobody has looked at."""
        return self.status or RequestStatus(provisioned=False, last_sync_generation=0)


class CloudCredentialSpec(wv.Model):
    credentials_mode: str = ""
    log_level: str = ""
    operator_log_level: str = ""


class CloudCredential(wv.Resource):
    KIND = wv.Kind("operator.openshift.io/v1", "CloudCredential", "cloudcredentials", namespaced=False)
    spec: CloudCredentialSpec = CloudCredentialSpec()


class Tag(wv.Model):
    key: str = ""
    value: str = ""


class ServiceEndpoint(wv.Model):
    name: str = ""
    url: str = ""


class AwsStatus(wv.Model):
    region: str = ""
    resource_tags: tuple[Tag, ...] = ()
    service_endpoints: tuple[ServiceEndpoint, ...] = ()


class AzureStatus(wv.Model):
    cloud_name: str = ""


class GcpStatus(wv.Model):
    project_id: str = wv.field(default="", name="projectID")
    universe_domain: str = ""


class PlatformStatus(wv.Model):
    type: str = ""
    aws: AwsStatus = AwsStatus()
    azure: AzureStatus = AzureStatus()
    gcp: GcpStatus = GcpStatus()


class InfrastructureStatus(wv.Model):
    platform: str = ""
    platform_status: PlatformStatus = PlatformStatus()
    infrastructure_name: str = ""
    control_plane_topology: str = ""
    infrastructure_topology: str = ""


class Infrastructure(wv.Resource):
    KIND = wv.Kind(_CONFIG, "Infrastructure", "infrastructures", namespaced=False)
    status: InfrastructureStatus = InfrastructureStatus()


class AuthenticationSpec(wv.Model):
    service_account_issuer: str = ""


class Authentication(wv.Resource):
    KIND = wv.Kind(_CONFIG, "Authentication", "authentications", namespaced=False)
    spec: AuthenticationSpec = AuthenticationSpec()


class CustomTls(wv.Model):
    min_version: str = wv.field(default="", name="minTLSVersion")
    ciphers: tuple[str, ...] = ()


class TlsProfile(wv.Model):
    type: str = ""
    custom: CustomTls = CustomTls()


class APIServerSpec(wv.Model):
    tls_adherence: str = ""
    tls_security_profile: TlsProfile = TlsProfile()


class APIServer(wv.Resource):
    KIND = wv.Kind(_CONFIG, "APIServer", "apiservers", namespaced=False)
    spec: APIServerSpec = APIServerSpec()


class ClusterVersionSpec(wv.Model):
    cluster_id: str = wv.field(default="", name="clusterID")


class Update(wv.Model):
    state: str = ""
    version: str = ""


class VersionCondition(wv.Model):
    type: str = ""
    status: str = ""


class ClusterVersionStatus(wv.Model):
    history: tuple[Update, ...] = ()
    conditions: tuple[VersionCondition, ...] = ()


class ClusterVersion(wv.Resource):
    KIND = wv.Kind(_CONFIG, "ClusterVersion", "clusterversions", namespaced=False)
    spec: ClusterVersionSpec = ClusterVersionSpec()
    status: ClusterVersionStatus = ClusterVersionStatus()


class OperatorCondition(wv.Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class OperandVersion(wv.Model):
    name: str
    version: str


class RelatedObject(wv.Model):
    group: str
    resource: str
    name: str
    namespace: str = ""


class OperatorStatus(wv.Model):
    conditions: tuple[OperatorCondition, ...] = ()
    versions: tuple[OperandVersion, ...] = ()
    related_objects: tuple[RelatedObject, ...] = ()


class ClusterOperator(wv.Resource):
    KIND = wv.Kind(_CONFIG, "ClusterOperator", "clusteroperators", namespaced=False)
    spec: Mapping[str, Any]
    status: OperatorStatus = OperatorStatus()
