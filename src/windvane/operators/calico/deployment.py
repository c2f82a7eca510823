"""What `windvane manifests calico` prints: a Deployment that takes the place of upstream's, under its names."""

import windvane as wv
from windvane.kinds import core_v1 as core
from windvane.operators.calico.options import Options

NAME = "calico-kube-controllers"

# Upstream's manifest runs more than the program's default, and a replacement must not silently do less.
_ON_ETCD = ("policy", "profile", "serviceaccount", "workloadendpoint", "node")


def runs(options: Options) -> tuple[str, ...]:
    """The controllers that the Deployment turns on."""
    if options.enabled:
        return options.controllers or ()
    return options.possible if options.kubernetes else _ON_ETCD


def declare(mgr: wv.Manager, options: Options) -> None:
    status = core.Volume(name="status", empty_dir=core.EmptyDirVolumeSource())
    status_mount = core.VolumeMount(name="status", mount_path="/status")
    enabled = {"ENABLED_CONTROLLERS": options.enabled or ",".join(runs(options)).replace("profile", "namespace")}
    mgr.deploy(
        name=NAME,
        namespace="kube-system",
        service_account=NAME,
        labels={"k8s-app": NAME},
        strategy="Recreate",
        priority_class="system-cluster-critical",
        node_selector={"kubernetes.io/os": "linux"},
        tolerations=[
            core.Toleration(key="CriticalAddonsOnly", operator="Exists"),
            core.Toleration(key="node-role.kubernetes.io/master", effect="NoSchedule"),
            core.Toleration(key="node-role.kubernetes.io/control-plane", effect="NoSchedule"),
        ],
    )
    if options.kubernetes:
        mgr.deploy(env=enabled, volumes=[status], mounts=[status_mount])
        return
    settings = (
        ("ETCD_ENDPOINTS", "etcd_endpoints", options.endpoints or options.discovery_srv),
        ("ETCD_CA_CERT_FILE", "etcd_ca", options.ca_file),
        ("ETCD_KEY_FILE", "etcd_key", options.key_file),
        ("ETCD_CERT_FILE", "etcd_cert", options.cert_file),
    )
    env: dict[str, str | core.EnvVarSource] = {
        variable: core.EnvVarSource(config_map_key_ref=core.ConfigMapKeySelector(name="calico-config", key=key))
        for variable, key, given in settings
        if not given
    }
    secret = core.SecretVolumeSource(secret_name="calico-etcd-secrets", default_mode=0o440)
    mgr.deploy(
        host_network=True,  # out of reach of the policies that it writes
        env=env | enabled,
        volumes=[core.Volume(name="etcd-certs", secret=secret), status],
        mounts=[core.VolumeMount(name="etcd-certs", mount_path="/calico-secrets"), status_mount],
    )
