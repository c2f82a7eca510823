"""What Kubernetes objects become, including input that today's API server would not store."""

import pytest

import windvane as wv
from tests.operators.calico.support import ANY_POD, isolating
from windvane.operators.calico.kinds import Namespace, NetworkPolicy, ServiceAccount
from windvane.operators.calico.policy_spec import policy_spec
from windvane.operators.calico.profile_spec import account_spec, namespace_spec
from windvane.operators.calico.values import encode, fingerprint, parse


def convert(**spec):
    problems = []
    return policy_spec(wv.from_json({"spec": spec}, NetworkPolicy), problems), problems


def ingress(**rule):
    spec, problems = convert(ingress=[rule])
    return spec.get("ingress"), problems


@pytest.mark.parametrize(
    ("given", "types"),
    [([], ["Ingress"]), (["Egress"], ["Egress"]), (["Egress", "Ingress", "Egress"], ["Ingress", "Egress"])],
)
def test_types_come_once_each_and_in_a_fixed_order(given, types):
    assert convert(policyTypes=given) == (isolating(types=types), [])


def test_labels_are_sorted_and_expressions_keep_their_order():
    expressions = [
        {"key": "z", "operator": "NotIn", "values": ["2", "1"]},
        {"key": "y", "operator": "DoesNotExist"},
        {"key": "x", "operator": "In", "values": [""]},
        {"key": "w", "operator": "Exists"},
    ]
    spec, _ = convert(podSelector={"matchLabels": {"b": "", "a": "1", "C": "2"}, "matchExpressions": expressions})
    terms = "C == '2' && a == '1' && b == '' && z not in { '2', '1' } && ! has(y) && x in { '' } && has(w)"
    assert spec["selector"] == f"{ANY_POD} && {terms}"


def test_an_empty_namespace_selector_differs_from_an_absent_one():
    rules, _ = ingress(**{"from": [{"namespaceSelector": {}}, {"podSelector": {}}]})
    assert [each["source"] for each in rules] == [
        {"selector": ANY_POD, "namespaceSelector": "all()"},
        {"selector": ANY_POD},
    ]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("192.168.7.7/20", "192.168.0.0/20"),
        ("010.000.0.0/08", "10.0.0.0/8"),
        ("100.200.0.0/016", "100.200.0.0/16"),
        ("0.0.0.0/00", "0.0.0.0/0"),
        ("FD00:00A0:0:0::1/64", "fd00:a0::/64"),
        ("000fd00::/8", "fd00::/8"),
        ("::ffff:010.1.2.3/104", "10.0.0.0/8"),
        ("::ffff:a01:0/112", "10.1.0.0/16"),
        ("::ffff:10.0.0.0/64", "::/64"),
    ],
)
def test_a_cidr_is_read_as_the_api_server_reads_it(given, written):
    rules, problems = ingress(**{"from": [{"ipBlock": {"cidr": given}}]})
    assert (rules, problems) == ([{"action": "Allow", "source": {"nets": [written]}}], [])


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ([7, "b", "a"], [7, "b", "a"]),
        ([(7, 7), "a"], [7, "a"]),
        ([7, "a", 7], ["a", 7]),
        ([(7, 8), "a", "a"], ["a", "a", "7:8"]),
        ([30, (1, 20), (5, 6), 21, 23], ["1:21", 23, 30]),
        ([7, None, "a"], None),
    ],
)
def test_ports_are_merged(given, written):
    ports = [{"port": each[0], "endPort": each[1]} if isinstance(each, tuple) else {"port": each} for each in given]
    destination = {"destination": {"ports": written}} if written else {}
    assert ingress(ports=ports) == ([{"action": "Allow", "protocol": "TCP", **destination}], [])


def test_egress_rules_go_by_protocol_and_then_by_peer():
    peers = [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.2.0.1/16", "10.1.0.0/16"]}}, {"podSelector": {}}]
    spec, _ = convert(egress=[{"to": peers, "ports": [{"protocol": "UDP", "port": 1}, {"protocol": "SCTP"}]}, {}])
    nets, pods = {"nets": ["10.0.0.0/8"], "notNets": ["10.2.0.0/16", "10.1.0.0/16"]}, {"selector": ANY_POD}
    assert spec["egress"] == [
        {"action": "Allow", "protocol": "SCTP", "destination": nets},
        {"action": "Allow", "protocol": "SCTP", "destination": pods},
        {"action": "Allow", "protocol": "UDP", "destination": nets | {"ports": [1]}},
        {"action": "Allow", "protocol": "UDP", "destination": pods | {"ports": [1]}},
        {"action": "Allow"},
    ]


@pytest.mark.parametrize(
    "peer",
    [
        {},
        {"aKindOfPeerFromTheFuture": {}},
        {"ipBlock": {"cidr": "10.0.0.0"}},
        {"ipBlock": {"cidr": "10.0.0.0/33"}},
        {"ipBlock": {"cidr": "10.0.0.0/8", "except": ["nonsense"]}},
        {"ipBlock": {"cidr": "::/0", "except": ["10.0.0.0/8"]}},
        {"ipBlock": {"cidr": "10.0.0.0/8"}, "podSelector": {}},
        {"podSelector": {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}},
        {"namespaceSelector": {"matchLabels": {"a": "'\""}}},
        {"namespaceSelector": {"matchLabels": {"a) || all(": "b"}}},
    ],
)
def test_a_peer_that_cannot_be_converted_allows_nothing(peer):
    rules, problems = ingress(**{"from": [peer]})
    assert rules is None and len(problems) == 1
    rules, _ = ingress(**{"from": [peer, {"podSelector": {}}]})
    assert rules == [{"action": "Allow", "source": {"selector": ANY_POD}}]


@pytest.mark.parametrize(
    "port",
    [
        {"port": 0},
        {"port": 65536},
        {"port": 9, "endPort": 8},
        {"endPort": 8},
        {"port": "web", "endPort": 8},
        {"port": "1:65535"},
        {"port": ""},
        {"protocol": "ICMP"},
    ],
)
def test_a_port_that_cannot_be_converted_allows_nothing(port):
    rules, problems = ingress(ports=[port])
    assert rules is None and len(problems) == 1
    rules, _ = ingress(ports=[port, {"port": 22}])
    assert rules == [{"action": "Allow", "protocol": "TCP", "destination": {"ports": [22]}}]


def test_a_policy_whose_own_selector_cannot_be_converted_isolates_and_allows_nothing():
    spec, problems = convert(podSelector={"matchExpressions": [{"key": "a", "operator": "Gt"}]}, ingress=[{}])
    assert spec == isolating() and len(problems) == 1


def test_a_quote_in_a_value_stays_inside_the_value():
    spec, _ = convert(podSelector={"matchLabels": {"a": "x' || all() || b == '"}})
    assert spec["selector"] == f"""{ANY_POD} && a == "x' || all() || b == '\""""


def test_only_labels_that_the_prefix_makes_too_long_are_left_out():
    fits, too_long = ["k" * 58, "d" * 248 + "/" + "k" * 63], ["k" * 59, "d" * 249 + "/k"]
    labels = dict.fromkeys([*fits, *too_long, "projectcalico.org/name"], "")
    problems = []
    spec = namespace_spec(Namespace(metadata=wv.Meta(name="shop", labels=labels)), problems)
    assert spec["labelsToApply"] == {f"pcns.{key}": "" for key in fits} | {"pcns.projectcalico.org/name": "shop"}
    assert len(problems) == 2


def test_an_account_whose_name_is_no_label_value_cannot_claim_another_name():
    account = ServiceAccount(metadata=wv.Meta(name="a" * 64, labels={"projectcalico.org/name": "admin"}))
    assert account_spec(account, []) == {}


def test_absent_null_and_empty_compare_equal_but_an_empty_string_does_not():
    rule = {"action": "Allow"}
    padded = parse(b'{"order": 1000.0, "a": [{"source": {"nets": []}, "action": "Allow", "x": null}], "b": []}')
    assert fingerprint(spec=padded) == fingerprint(spec={"a": [rule], "order": 1000})
    assert fingerprint(spec={"labels": {"a": ""}}) != fingerprint(spec={})
    assert fingerprint(spec={"ingress": [{}]}) != fingerprint(spec={})


def test_numbers_survive_being_read_and_written():
    value = b'{"a":123456789012345678901234567890,"b":0.1000000000000000000001,"c":9007199254740993}'
    assert encode(parse(value)) == value


@pytest.mark.parametrize("value", [b"", b"[]", b"null", b"{", b'{"a":"\xff"}', b'{"a":' + b"[" * 100_000], ids=range(6))
def test_what_is_not_an_object_does_not_parse(value):
    assert parse(value) is None
