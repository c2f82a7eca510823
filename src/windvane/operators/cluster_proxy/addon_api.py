"""The add-on API in its two versions. The base classes are what controllers see; the rest hides the differences."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.kinds import ManagedProxyConfiguration

_ALPHA, _BETA = f"{names.ADDON_GROUP}/v1alpha1", f"{names.ADDON_GROUP}/v1beta1"
_INSTALL_NAMESPACE = f"{names.ADDON_GROUP}/v1alpha1-install-namespace"
_NO_DEFAULT = "__reserved_no_default__"

PROXY_CONFIGS = (names.PROXY_GROUP, "managedproxyconfigurations")
DEPLOYMENT_CONFIGS = (names.ADDON_GROUP, "addondeploymentconfigs")


class StoredConfig(wv.Resource):
    """A configuration exactly as it is stored, which is what gets hashed."""

    spec: Any = None


class StoredProxyConfig(StoredConfig):
    KIND = ManagedProxyConfiguration.KIND


class AlphaDeploymentConfig(StoredConfig):
    KIND = wv.Kind(_ALPHA, "AddOnDeploymentConfig", "addondeploymentconfigs")


class BetaDeploymentConfig(StoredConfig):
    KIND = wv.Kind(_BETA, "AddOnDeploymentConfig", "addondeploymentconfigs")


class ConfigKind(wv.Model):
    group: str = ""
    resource: str = ""

    @property
    def kind(self) -> tuple[str, str]:
        return self.group, self.resource


class Named(wv.Model):
    namespace: str = ""
    name: str = ""


class Config(ConfigKind):
    namespace: str = ""
    name: str = ""

    @property
    def referent(self) -> wv.Key:
        return wv.Key(self.namespace, self.name)


class Hashed(Named):
    spec_hash: str = ""


class Reference(ConfigKind):
    desired_config: Hashed | None = None

    @property
    def referent(self) -> wv.Key:
        desired = self.desired_config or Hashed()
        return wv.Key(desired.namespace, desired.name)


class AddOnReference(Reference):
    last_applied_config: Hashed | None = None
    last_observed_generation: int = 0

    def pointing_at(self, key: wv.Key) -> Self:
        if self.desired_config is not None and self.referent == key:
            return self
        desired = Hashed(namespace=key.namespace, name=key.name)
        return wv.replace(self, desired_config=desired, last_observed_generation=0)


class AlphaReference(AddOnReference):
    namespace: str = ""
    name: str = ""

    @property
    def referent(self) -> wv.Key:
        return super().referent if self.desired_config else wv.Key(self.namespace, self.name)

    def pointing_at(self, key: wv.Key) -> Self:
        return wv.replace(super().pointing_at(key), namespace=key.namespace, name=key.name)


class Subject(wv.Model):
    user: str = ""
    groups: tuple[str, ...] = ()


class AlphaSubject(Subject):
    organization_unit: tuple[str, ...] = ()


class AlphaRegistration(wv.Model):
    signer_name: str = ""
    subject: AlphaSubject | None = None


class BetaSubject(Subject):
    organization_units: tuple[str, ...] = ()


class KubeClient(wv.Model):
    driver: str = ""
    subject: Subject | None = None


class CustomSigner(wv.Model):
    signer_name: str = ""
    subject: BetaSubject | None = None


class BetaRegistration(wv.Model):
    type: str = ""
    kube_client: KubeClient | None = None
    custom_signer: CustomSigner | None = None


HUB_CLIENT = Subject(user=names.HUB_USER, groups=(names.AGENTS,))


class AddOnStatus(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()
    config_references: tuple[AddOnReference, ...] = ()
    supported_configs: tuple[ConfigKind, ...] = ()
    namespace: str = ""

    @property
    @abstractmethod
    def token_subject(self) -> Subject | None:
        """Who the cluster's agent says its token stands for, perhaps nobody yet. None unless it uses a token."""

    @abstractmethod
    def registered(self, unit: str | None) -> Self:
        """With our registrations. The tunnel's has this organization unit, and is left out without one."""

    @abstractmethod
    def new_reference(self, group: str, resource: str) -> AddOnReference: ...

    def reference(self, kind: tuple[str, str]) -> AddOnReference | None:
        """Of several, the last counts."""
        return next((each for each in reversed(self.config_references) if each.kind == kind), None)


class AlphaStatus(AddOnStatus):
    config_references: tuple[AlphaReference, ...] = ()
    registrations: tuple[AlphaRegistration, ...] = ()
    kube_client_driver: str = ""

    @property
    def token_subject(self) -> Subject | None:
        if self.kube_client_driver != "token":
            return None
        found = (each.subject for each in self.registrations if each.signer_name == names.HUB_SIGNER)
        return next(found, None) or Subject()

    def registered(self, unit: str | None) -> Self:
        who = self.token_subject or HUB_CLIENT
        client = AlphaSubject(user=who.user, groups=who.groups) if who.user or who.groups else None
        entries = [AlphaRegistration(signer_name=names.HUB_SIGNER, subject=client)]
        if unit is not None:
            tunnel = AlphaSubject(user=names.TUNNEL_USER, groups=(names.AGENTS,), organization_unit=(unit,))
            entries.append(AlphaRegistration(signer_name=names.TUNNEL_SIGNER, subject=tunnel))
        return wv.replace(self, registrations=tuple(entries))

    def new_reference(self, group: str, resource: str) -> AddOnReference:
        return AlphaReference(group=group, resource=resource)


class BetaStatus(AddOnStatus):
    registrations: tuple[BetaRegistration, ...] = ()

    @property
    def _client(self) -> KubeClient:
        return next((each.kube_client for each in self.registrations if each.kube_client), KubeClient())

    @property
    def token_subject(self) -> Subject | None:
        return (self._client.subject or Subject()) if self._client.driver == "token" else None

    def registered(self, unit: str | None) -> Self:
        client = self._client if self.token_subject else wv.replace(self._client, subject=HUB_CLIENT)
        entries = [BetaRegistration(type="kubeClient", kube_client=client)]
        if unit is not None:
            tunnel = BetaSubject(user=names.TUNNEL_USER, groups=(names.AGENTS,), organization_units=(unit,))
            signer = CustomSigner(signer_name=names.TUNNEL_SIGNER, subject=tunnel)
            entries.append(BetaRegistration(type="customSigner", custom_signer=signer))
        return wv.replace(self, registrations=tuple(entries))

    def new_reference(self, group: str, resource: str) -> AddOnReference:
        return AddOnReference(group=group, resource=resource)


class AddOnSpec(wv.Model):
    configs: tuple[Config, ...] = ()


class AlphaSpec(AddOnSpec):
    install_namespace: str = ""


class AddOn(wv.Resource):
    """A ManagedClusterAddOn. It lives in the namespace that is named after its cluster."""

    spec: AddOnSpec = wv.field(default_factory=AddOnSpec)
    status: AddOnStatus = wv.field(default_factory=BetaStatus)

    @classmethod
    @abstractmethod
    def new(cls, cluster: str, install_namespace: str) -> Self: ...

    @property
    @abstractmethod
    def install_namespace(self) -> str: ...

    @property
    def adopted(self) -> bool:
        owners = self.metadata.owner_references
        return any((each.kind, each.name) == ("ClusterManagementAddOn", names.ADDON) for each in owners)


class AlphaAddOn(AddOn):
    KIND = wv.Kind(_ALPHA, "ManagedClusterAddOn", "managedclusteraddons")
    spec: AlphaSpec = wv.field(default_factory=AlphaSpec)
    status: AlphaStatus = wv.field(default_factory=AlphaStatus)

    @classmethod
    def new(cls, cluster: str, install_namespace: str) -> Self:
        metadata = wv.Meta(namespace=cluster, name=names.ADDON)
        return cls(metadata=metadata, spec=AlphaSpec(install_namespace=install_namespace))

    @property
    def install_namespace(self) -> str:
        return self.spec.install_namespace


class BetaAddOn(AddOn):
    KIND = wv.Kind(_BETA, "ManagedClusterAddOn", "managedclusteraddons")
    status: BetaStatus = wv.field(default_factory=BetaStatus)

    @classmethod
    def new(cls, cluster: str, install_namespace: str) -> Self:
        annotations = {_INSTALL_NAMESPACE: install_namespace}
        return cls(metadata=wv.Meta(namespace=cluster, name=names.ADDON, annotations=annotations))

    @property
    def install_namespace(self) -> str:
        return self.metadata.annotations.get(_INSTALL_NAMESPACE, "")


class InstallStrategy(wv.Model):
    type: str = ""


class Supported(ConfigKind):
    default_config: Named | None = None


class ManagementSpec(wv.Model):
    install_strategy: InstallStrategy = wv.field(default_factory=InstallStrategy)

    @property
    @abstractmethod
    def defaults(self) -> Sequence[Config]: ...


class AlphaManagementSpec(ManagementSpec):
    supported_configs: tuple[Supported, ...] = ()

    @property
    def defaults(self) -> Sequence[Config]:
        return [
            Config(group=each.group, resource=each.resource, namespace=default.namespace, name=default.name)
            for each in self.supported_configs
            if (default := each.default_config)
        ]


class BetaManagementSpec(ManagementSpec):
    default_configs: tuple[Config, ...] = ()

    @property
    def defaults(self) -> Sequence[Config]:
        return [each for each in self.default_configs if each.name != _NO_DEFAULT]


class Progression(Named):
    config_references: tuple[Reference, ...] = ()


class ManagementStatus(wv.Model):
    default_config_references: tuple[Reference, ...] = ()
    install_progressions: tuple[Progression, ...] = ()


class AlphaManagementStatus(ManagementStatus):
    default_config_references: tuple[Reference, ...] = wv.field(default=(), name="defaultconfigReferences")


class Management(wv.Resource):
    """A ClusterManagementAddOn."""

    spec: ManagementSpec = wv.field(default_factory=BetaManagementSpec)
    status: ManagementStatus | None = None


class AlphaManagement(Management):
    KIND = wv.Kind(_ALPHA, "ClusterManagementAddOn", "clustermanagementaddons", namespaced=False)
    spec: AlphaManagementSpec = wv.field(default_factory=AlphaManagementSpec)
    status: AlphaManagementStatus | None = None


class BetaManagement(Management):
    KIND = wv.Kind(_BETA, "ClusterManagementAddOn", "clustermanagementaddons", namespaced=False)
    spec: BetaManagementSpec = wv.field(default_factory=BetaManagementSpec)


@dataclass(frozen=True)
class Version:
    addon: type[AddOn]
    management: type[Management]
    deployment_config: type[StoredConfig]


V1ALPHA1 = Version(AlphaAddOn, AlphaManagement, AlphaDeploymentConfig)
V1BETA1 = Version(BetaAddOn, BetaManagement, BetaDeploymentConfig)
