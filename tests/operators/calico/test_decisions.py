"""Selectors, names, verdicts and the other decisions that need no server."""

from ipaddress import ip_network

import pytest

import windvane as wv
from windvane.operators.calico import crd_formats, hosts
from windvane.operators.calico.blocks import Allocation
from windvane.operators.calico.host_endpoint_spec import wanted_for
from windvane.operators.calico.kinds import AddressedNode, AddressedPod
from windvane.operators.calico.pools import count_inside, unclaimed
from windvane.operators.calico.selectors import parse_selector
from windvane.operators.calico.settings import HostEndpoints, Template, go_duration
from windvane.operators.calico.store import AFFINITY
from windvane.operators.calico.values import digest
from windvane.operators.calico.verdicts import uses

TRUE = ["", "all()", "global( )", "a=='x'", 'a != "y"', "none != 'x'", "a in {'y','x'}", "none notin {}", "has(in/a.b)"]
TRUE += ["b contains 'n a'", "b startswith 'in'", "b ends  with 'rack'", "!!has(a)", "has(a) || has(no) && has(no)"]
FALSE = ["none == ''", "a not in {'x'}", "none contains ''", "!has(a) && has(no)", "(has(a) || has(no)) && has(no)"]


@pytest.mark.parametrize("selector", TRUE + FALSE)
def test_a_selector_means_what_it_does_to_calico(selector):
    assert parse_selector(selector)({"a": "x", "b": "in a rack", "in/a.b": ""}) == (selector in TRUE)


@pytest.mark.parametrize("selector", ["a", "a = 'x'", "a == x", "a == 'x", "has(a) &&", "a in {'x' 'y'}", "(" * 5000])
def test_a_bad_selector_is_refused(selector):
    with pytest.raises(ValueError, match="selector"):
        parse_selector(selector)


@pytest.mark.parametrize("text", ["0s", "1µs", "1.5ms", "300ms", "1.25s", "1m30s", "15m0s", "1h0m0s", "100h0m0.5s"])
def test_a_duration_is_printed_as_go_prints_it(text):
    assert go_duration(wv.parse_duration(text)) == text


def test_names_and_labels_are_calicos():
    assert "lb-" + digest("storefront-shop-3b1f6c1e-7d42-4a58-9c0e-5a2f8e6d4b17") == (
        "lb-xyOsJId3K2ydrsnSHwWhlYBnGDkoVGRLDx1Z9k8ic"
    )
    labels = crd_formats.affinity_labels("host:node-a/fd00::/125")
    assert [*labels.values()] == ["host", "PY3TQE2E3XMTETLM2MJO3UITKPFB27YUJ4T4E5XGPEJON3SM4QAA", "6"]
    name = crd_formats.key_of(AFFINITY, f"host:{'n' * 241}/10.0.0.0/26").name
    assert len(name) == 252 and name.startswith(f"{'n' * 228}-10-0-0-0-26-")


def test_blocks_that_are_taken_or_wholly_reserved_are_stepped_over():
    pool, taken = ip_network("10.0.0.0/26"), [ip_network("10.0.0.4/30")]
    reserved = [
        *map(ip_network, ["10.0.0.8/30", "10.0.0.12/30", "10.0.0.17/32", "10.0.0.32/28", "10.0.0.32/29", "::/0"])
    ]
    assert [str(each) for each in unclaimed(pool, 29, taken, reserved)] == [f"10.0.0.{n}/29" for n in (16, 24, 48, 56)]
    assert count_inside(pool, reserved) == 25


@pytest.mark.parametrize(
    ("metadata", "addresses", "used"),
    [
        ({}, ["10.0.0.1", "FD00:0::1"], True),
        ({}, ["10.0.0.1"], False),
        ({}, ["nonsense"], True),
        ({"annotations": {"k8s.v1.cni.cncf.io/network-status": "["}}, ["10.0.0.1"], True),
        ({"annotations": {"cni.projectcalico.org/podIP": ""}}, ["fd00::1"], True),
        ({"deletionTimestamp": "2020-01-02T03:04:05Z"}, ["fd00::1"], True),
        (
            {"deletionTimestamp": "2020-01-02T03:04:05Z", "annotations": {"vpc.amazonaws.com/pod-ips": ""}},
            ["fd00::1"],
            False,
        ),
    ],
)
def test_whether_a_pod_uses_an_address(metadata, addresses, used):
    status = {"podIP": addresses[0], "podIPs": [{"ip": each} for each in addresses]}
    pod = wv.from_json({"metadata": metadata, "status": status}, AddressedPod)
    assert uses(pod, Allocation("fd00::/125", 1, "h", 0, "n", "shop", "web", "", "", ""), "n") == used


def test_host_endpoints_take_addresses_labels_and_interfaces_from_the_nodes_annotations():
    notes = {"IPv4Address": "192.0.2.1/24", "IPv6Address": "nonsense", "labels": '{"rack": "7", "zone": "old"}'}
    notes["Interfaces"] = '[{"name": "eth1", "addresses": ["198.51.100.1/24"]}, {"name": "lo"}]'
    annotations = {f"projectcalico.org/{name}": value for name, value in notes.items()}
    node = {"metadata": {"name": "n" * 240, "labels": {"zone": "a"}, "annotations": annotations}}
    node |= {
        "spec": {"podCIDR": "10.1.0.0/24"},
        "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]},
    }
    host = hosts._from_kubernetes(wv.from_json(node, AddressedNode), use_pod_cidr=True)
    assert (host.addresses, host.labels) == (("192.0.2.1", "10.1.0.1", "198.51.100.1"), {"rack": "7", "zone": "a"})
    good = Template(generate_name="t", interface_pattern="th[[:digit:]]", interface_cidrs=("10.0.0.0/8",))
    wanted = wanted_for(host, HostEndpoints(True, False, (Template(generate_name="bad", interface_pattern="("), good)))
    ((name, endpoint),) = wanted.endpoints.items()
    assert name == digest(f"{host.name}-t-eth1-auto-hep").lower() + "-auto-hep" and len(wanted.problems) == 1
    assert (endpoint.spec["interfaceName"], endpoint.spec["expectedIPs"]) == ("eth1", ["10.1.0.1", "198.51.100.1"])
    assert wanted.spares(digest(f"{host.name}-bad-eth1-auto-hep").lower() + "-auto-hep") and not wanted.spares(name)
