"""Configuration, manifests and conversions: what needs no running operator."""

import subprocess
import sys

import pytest
import yaml

import windvane as wv
from tests.operators.multicluster.support import own_crds
from tests.support.crds import differences, load_crds
from windvane._manager.operator import declare
from windvane.kinds.core_v1 import EndpointPort
from windvane.operators.multicluster import kinds, options, wire
from windvane.operators.multicluster.leader import identities
from windvane.operators.multicluster.member import addresses, labels
from windvane.operators.multicluster.setup import operator


def windvane(*words, **keywords):
    return subprocess.run([sys.executable, "-m", "windvane", *words], capture_output=True, text=True, **keywords)


@pytest.mark.parametrize("role", ["leader", "member"])
def test_the_crds_agree_with_antreas(upstream, role):
    theirs = load_crds(upstream / "multicluster/crds" / role)
    ours = {each["metadata"]["name"]: each for each in own_crds(role)}
    assert ours.keys() == theirs.keys()
    found = [
        f"{name}: {line}" for name in ours if ".multicluster." in name for line in differences(ours[name], theirs[name])
    ]
    # Antrea's Gateway declares the subresource, but has no status for it to hold.
    harmless = "gateways.multicluster.crd.antrea.io: v1alpha1 status subresource: ours is False, theirs is True"
    assert found == ([harmless] if role == "member" else [])


def test_the_stock_file_gives_the_defaults(upstream):
    stock = options.load(upstream / "multicluster/samples/controller_manager_config.yaml")
    assert vars(stock) | {"content": b""} == vars(options.load(None))


def test_a_flag_beats_the_file_and_the_file_the_default(tmp_path):
    plan = declare(operator["member"], ["-v=2", "--log_dir=x", "--self-signed-cert=false"], {}, offline=True).plan
    settings = plan.settings
    assert (settings.probes, settings.metrics, settings.webhooks) == (("", 8080), None, ("", 9443))
    assert (plan.namespace, plan.election, settings.qps, settings.burst) == ("kube-system", None, 100, 200)
    assert str(settings.cert_dir) == "/var/run/antrea/multicluster-controller-tls"
    file = tmp_path / "config"
    file.write_text(
        "health: {healthProbeBindAddress: ':1'}\nmetrics: {bindAddress: ':2'}\n"
        "webhook: {host: '::1', port: 3, certDir: x}\n"
        "leaderElection: {leaderElect: true, leaseDuration: 1m}\nsyncPeriod: 1h\nunknown: [1]\n"
    )
    flags = [f"--config={file}", "--metrics-bind-address=:4", "--webhook-port=5"]
    plan = declare(operator["leader"], flags, {"POD_NAMESPACE": "area"}, offline=True).plan
    assert (plan.settings.probes, plan.settings.metrics, plan.settings.webhooks) == (("", 1), ("", 4), ("::1", 5))
    assert (str(plan.election), plan.election.duration) == ("area/antrea-mc-controller", 60)


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("serviceCIDR: 10.0.0.1", 'serviceCIDR is "10.0.0.1"'),
        ("serviceCIDR: 10.0.0.0/255.0.0.0", '"10.0.0.0/255.0.0.0"'),
        ("podCIDRs: ['', 10.0.0.0/33]", "'10.0.0.0/33' is not a CIDR"),
        ("podCIDRs: 10.0.0.0/8", "expected a list"),
        ("gatewayIPPrecedence: outer", 'gatewayIPPrecedence is "outer"'),
        ("endpointIPType: [podip]", 'endpointIPType is ["podip"]'),
        ("enableStretchedNetworkPolicy: maybe", '"maybe"'),
        ("webhook: {port: 70000}", "webhook.port is 70000"),
        ("webhook: 9443", "webhook is 9443"),
        ("health: {healthProbeBindAddress: 8080}", "health.healthProbeBindAddress is 8080"),
        ("leaderElection: {retryPeriod: soon}", '"soon"'),
        ("kind: ConfigMap", '"ConfigMap"'),
        ("- a", 'the document is ["a"]'),
        ("a: 1\n---\nb: 2", "2 documents"),
    ],
)
def test_a_bad_value_is_quoted(tmp_path, text, quoted):
    (tmp_path / "config").write_text(text)
    with pytest.raises(wv.Error) as raised:
        options.load(tmp_path / "config")
    assert quoted in str(raised.value)


def test_a_bad_file_or_role_ends_start_up_with_one_line(tmp_path):
    (tmp_path / "config").write_text("endpointIPType: NodeIP")
    for words, expected in (
        (["member", "--config=config"], '"NodeIP"'),
        (["leader", "--config=absent"], "cannot read the configuration file absent"),
        (["follower"], "leader, member"),
    ):
        done = windvane("run", "multicluster", *words, cwd=tmp_path)
        assert done.returncode != 0 and expected in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("role", ["leader", "member"])
async def test_the_manifests_are_accepted_and_carry_the_file(planes, tmp_path, role):
    (tmp_path / "config.yaml").write_text("endpointIPType: PodIP\n")
    printed = windvane(
        "manifests", "-n", "default", "multicluster", role, "--config=config.yaml", cwd=tmp_path, check=True
    )
    documents = list(yaml.load_all(printed.stdout, yaml.CSafeLoader))
    await planes[0].apply(documents, strict=True, dry_run=True)
    by_kind = {each["kind"]: each for each in documents}
    pod = by_kind["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    [mount] = [
        each for each in container["volumeMounts"] if each["mountPath"] == f"{container['workingDir']}/config.yaml"
    ]
    assert {"name": mount["name"], "configMap": {"name": by_kind["ConfigMap"]["metadata"]["name"]}} in pod["volumes"]
    assert by_kind["ConfigMap"]["data"][mount["subPath"]] == "endpointIPType: PodIP\n"
    assert (pod["serviceAccountName"], pod["hostNetwork"]) == ("antrea-mc-controller", True)
    assert by_kind["Service"]["metadata"]["name"] == "antrea-mc-webhook-service"


def test_labels_are_sorted_as_whole_strings():
    namespace = kinds.Namespace(metadata=wv.Meta(name="default"))
    text = labels.normalized(namespace, labels.joined({"app": "web", "app.kubernetes.io/name": "web"}))
    assert text == "ns:kubernetes.io/metadata.name=default&pod:app.kubernetes.io/name=web,app=web"
    assert wire.label_hash(text) == "b20c00cd5fe896ff"


def test_pod_addresses_are_listed_once_a_port_and_only_if_ready():
    def slice_(ports, *backends, family="IPv4"):
        endpoints = [{"addresses": [ip], "conditions": {"ready": ready}} for ip, ready in backends]
        ports = [{"name": "", "port": each, "appProtocol": "h2"} for each in ports]
        return wv.from_json({"addressType": family, "ports": ports, "endpoints": endpoints}, kinds.EndpointSlice)

    slices = [
        slice_([1], ("10.0.0.10", True), ("10.0.0.9", None), ("10.0.0.8", False)),
        slice_([1, 2], ("10.0.0.9", True), ("10.0.0.7", True)),
        slice_([1], ("10.0.0.6", False)),
        slice_([1], ("fd00::1", True), family="IPv6"),
    ]
    subsets = addresses.offer(kinds.Service(), addresses.from_slices(slices), pod_ips=True).subsets
    assert [([each.ip for each in subset.addresses], [each.port for each in subset.ports]) for subset in subsets] == [
        (["10.0.0.9", "10.0.0.10"], [1]),
        (["10.0.0.7"], [1, 2]),
        (["10.0.0.9"], [2]),
    ]
    assert subsets[0].ports == (EndpointPort(port=1, protocol="TCP", app_protocol="h2"),)


def test_an_external_gateway_address_has_no_fallback():
    def node(**found):
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        status["addresses"] = [{"type": kind, "address": address} for kind, address in found.items()]
        return wv.from_json({"metadata": {"annotations": {addresses.GATEWAY: "true"}}, "status": status}, kinds.Node)

    assert addresses.candidate(node(InternalIP="10.0.0.1"), "ExternalIP") is None
    assert addresses.candidate(node(ExternalIP="192.0.2.1"), "ExternalIP") is None
    gateway = addresses.candidate(node(InternalIP="10.0.0.1", ExternalIP="192.0.2.1"), "ExternalIP")
    assert (gateway.internal_ip, gateway.gateway_ip) == ("10.0.0.1", "192.0.2.1")


def test_a_number_is_free_only_when_nobody_holds_it(monkeypatch):
    monkeypatch.setattr(identities, "HIGHEST", 3)
    numbers = identities.Numbers()
    numbers.hold("a", 2)
    numbers.hold("twin", 2)
    assert [numbers.take(name) for name in ("b", "c", "a")] == [1, 3, 2]
    numbers.release("a")
    with pytest.raises(wv.Error, match="in use"):
        numbers.take("d")
    numbers.release("c")
    numbers.release("twin")
    assert [numbers.take(name) for name in "de"] == [2, 3]
