"""A front to moto's EC2. It adds trunks, prefixes, client tokens and refusals that moto lacks, and injects faults.

It is as harsh as EC2's documentation allows. Reads lag, and a new interface is unknown to every call for as long. A
page is cut before it is filtered, and may be short or empty. Each action has a token bucket, and signing scope counts.
Every request and reply is checked against botocore's model of EC2. None of it has been compared with real EC2.
"""

import copy
import ipaddress
import itertools
import os
import random
import re
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.validate import ParamValidator

from tests.support.moto import ACCOUNT, REGION

SEED = int(os.environ.get("WINDVANE_SEED", "1"))


class Refusal(Exception):
    def __init__(self, code, status=400):
        self.code, self.status = code, status


@dataclass
class Call:
    operation: str
    params: dict
    key: str
    headers: dict
    time: float = field(default_factory=time.monotonic)
    refusal: str | None = None


@dataclass
class Fault:
    """Refuses a call with `code`; or carries it out and loses the answer; or holds it until the fault is cleared."""

    operation: str
    code: str | None = None
    status: int = 400
    lose: bool = False
    times: float = float("inf")
    where: object = None
    hits: int = 0
    cleared: threading.Event = field(default_factory=threading.Event)

    def clear(self):
        self.cleared.set()

    def strikes(self, call):
        chosen = self.operation in ("*", call.operation) and (self.where is None or self.where(call))
        return chosen and self.hits < self.times and not self.cleared.is_set()


def read_query(shape, query, prefix=""):
    """Takes one value of this shape out of an EC2 query. What stays in `query` is not in the model."""
    if shape.type_name == "structure":
        found = {}
        for name, member in shape.members.items():
            wire = member.serialization.get("queryName") or member.serialization.get("name", name)
            path = f"{prefix}.{wire[0].upper()}{wire[1:]}".lstrip(".")
            if any(key == path or key.startswith(f"{path}.") for key in query):
                found[name] = read_query(member, query, path)
        return found
    if shape.type_name == "list":
        indexes = {int(key[len(prefix) + 1 :].partition(".")[0]) for key in query if key.startswith(f"{prefix}.")}
        return [read_query(shape.member, query, f"{prefix}.{index}") for index in sorted(indexes)]
    return {"integer": int, "boolean": "true".__eq__}.get(shape.type_name, str)(query.pop(prefix))


def write_xml(shape, value):
    if shape.type_name == "structure":
        parts = [(shape.members[key].serialization.get("name", key), shape.members[key], value[key]) for key in value]
    elif shape.type_name == "list":
        parts = [(shape.member.serialization.get("name", "member"), shape.member, item) for item in value]
    else:
        return escape(str(value).lower() if isinstance(value, bool) else str(value))
    return "".join(f"<{tag}>{write_xml(member, item)}</{tag}>" for tag, member, item in parts)


class Front:
    def __init__(self, moto, host="127.0.0.1"):
        self.moto, self.ec2, self._host = moto, moto.client("ec2"), host
        self.calls, self.faults = [], []
        self.mistakes = []  # requests and replies that the model does not allow
        self.associations = {}  # by id
        self.lag = 0.1  # seconds
        self.buckets = {
            "Describe": (100, 20),
            "": (100, 5),
        }  # by the start of an action: the size, and refills a second
        self.region = REGION
        self.fragmented = False  # no subnet has a free /28
        self.dice = random.Random(SEED)
        self.hidden = set()  # interfaces and addresses that listings do not show yet
        self.attaching = 0  # for how many more reads a trunk is still attaching
        self.sts = lambda status, body: (status, body)  # may change AssumeRole's answers
        self.lock = threading.RLock()
        self._own = {}  # by interface, what moto forgets or gets wrong
        self._permitted, self._terminating, self._tokens = set(), set(), {}
        self._reads, self._each = {}, {}  # moto is slow, and tests poll
        self._ids, self._instances = {}, {}  # every interface there has been; the instances that moto is spared
        self._past = {}  # by interface: when the operator changed it, and what it was before
        self._levels = {}  # by action: the tokens left, and when they were counted
        self._prefixes = itertools.count(256)
        self._hosts = itertools.count(256)  # moto picks addresses at random, and sometimes twice

    def __enter__(self):
        front = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if answer := front._answer(body, dict(self.headers)):
                    with suppress(OSError):
                        self.send_response(answer[0])
                        self.send_header("Content-Length", str(len(answer[1])))
                        self.end_headers()
                        self.wfile.write(answer[1])

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server((self._host, 0), Handler)
        self.url = f"http://{self._host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.heal()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, operation, code=None, **options):
        self.faults.append(fault := Fault(operation, code, **options))
        return fault

    def heal(self):
        for fault in self.faults:
            fault.clear()

    def made(self, *operations):
        return [call for call in list(self.calls) if call.operation in operations]

    def do(self, operation, **params):
        """Carries out a call for a test: unrecorded, and free of faults."""
        with self.lock:
            return getattr(self, f"_{xform_name(operation)}", lambda given: self._moto(operation, given))(params)

    def interfaces(self, vpc):
        """As they really are."""
        with self.lock:
            return [self._one(name) for name, home in self._ids.items() if home == vpc]

    def plant(self, interfaces, instance=None):
        """Adds to what reads show, for a test that needs more than moto could make in time."""
        for each in interfaces:
            self._ids[each["NetworkInterfaceId"]], self._each[each["NetworkInterfaceId"]] = each["VpcId"], each
        if instance:
            self._instances[instance["InstanceId"]] = instance

    def amend(self, name, **fields):
        """Gives an interface what moto does not know of."""
        self._own[name] = self._own.get(name, {}) | fields

    def _answer(self, body, headers):
        query = dict(parse_qsl(body.decode(), keep_blank_values=True))
        if "Action" not in query:
            return None  # its sender was killed
        operation, _ = query.pop("Action"), query.pop("Version")
        scope = re.search(r"Credential=([^/]+)/[^/]+/([^/]+)/([^/]+)", headers.get("Authorization", ""))
        key, region, service = scope.groups() if scope else ("", self.region, "sts")  # web identity signs nothing
        if region != self.region:
            self.mistakes.append(f"{operation} is signed for {region}")
        if service != "ec2":
            self.calls.append(Call(operation, query, key, headers))
            answer = self.moto.send("POST", "/", body, {**headers, "Host": f"127.0.0.1:{self.moto.port}"})
            return self.sts(*answer) if operation == "AssumeRole" else answer
        model = self.ec2.meta.service_model.operation_model(operation)
        call = Call(operation, self._checked(model.input_shape, read_query(model.input_shape, query)), key, headers)
        self.mistakes += [f"{operation} has no parameter {name}" for name in query]
        with self.lock:
            self.calls.append(call)
            if fault := next((each for each in self.faults if each.strikes(call)), None):
                fault.hits += 1
        try:
            if fault and fault.code:
                raise Refusal(fault.code, fault.status)
            if fault and not fault.lose:
                fault.cleared.wait()
            with self.lock:
                self._spend_token(operation)
                token = call.params.get("ClientToken") or object()
                reply = self._tokens.get(token) or self._lagging(operation, copy.deepcopy(call.params))
                if "ClientToken" in call.params:
                    self._tokens[token] = reply
        except Refusal as refusal:
            call.refusal = refusal.code
            error = f"<Error><Code>{refusal.code}</Code><Message>Refused.</Message></Error>"
            request = f"<RequestID>{secrets.token_hex(8)}</RequestID>"
            return refusal.status, f"<Response><Errors>{error}</Errors>{request}</Response>".encode()
        except Exception as error:
            self.mistakes.append(f"{operation}: {error!r}")
            raise
        if fault and fault.lose:
            return None
        shape = model.output_shape
        content = write_xml(shape, self._checked(shape, reply)) if shape else ""
        return 200, f"<{operation}Response>{content}</{operation}Response>".encode()

    def _spend_token(self, operation):
        size, rate = next(each for start, each in self.buckets.items() if operation.startswith(start))
        now = time.monotonic()
        level, counted = self._levels.get(operation, (size, now))
        if (level := min(size, level + (now - counted) * rate)) < 1:
            raise Refusal("RequestLimitExceeded", 503)
        self._levels[operation] = level - 1, now

    def _lagging(self, operation, params):
        """Carries out one of the operator's calls. Reads show the change only after `lag`."""
        association = self.associations.get(params.get("AssociationId"), params)
        name = params.get("NetworkInterfaceId") or association.get("BranchInterfaceId")
        before = self._one(name) if self._ids.get(name) else None
        if before and self._seen(name) is None:
            raise Refusal("InvalidNetworkInterfaceID.NotFound")
        reply = self.do(operation, **params)
        if name := name or reply.get("NetworkInterface", {}).get("NetworkInterfaceId"):
            self._past.setdefault(name, []).append((time.monotonic(), before))
        return reply

    def _seen(self, name):
        """The interface as a read shows it, or None."""
        for changed, before in self._past.get(name, ()):
            if changed + self.lag > time.monotonic():
                return before
        return self._one(name) if self._ids.get(name) else None

    def _checked(self, shape, value):
        report = ParamValidator().validate(value, shape)
        if report.has_errors():
            self.mistakes.append(f"{shape.name}: {report.generate_report()}")
        return value

    def _moto(self, operation, params):
        if operation.startswith("Describe"):
            if (key := (operation, repr(params))) not in self._reads:
                self._reads[key] = self._forward(operation, params)
            return copy.deepcopy(self._reads[key])
        self._each.pop(params.get("NetworkInterfaceId"), None)
        lasting = ("DescribeSubnets", "DescribeSecurityGroups")
        self._reads = {key: reply for key, reply in self._reads.items() if key[0] in lasting}
        return self._forward(operation, params)

    def _forward(self, operation, params):
        try:
            reply = getattr(self.ec2, xform_name(operation))(**params)
        except ClientError as error:
            raise Refusal(error.response["Error"]["Code"]) from None
        del reply["ResponseMetadata"]
        return reply

    def _corrected(self, interface):
        interface |= self._own.get(interface["NetworkInterfaceId"], {})
        if attachment := interface.get("Attachment"):
            attachment["DeleteOnTermination"] = attachment["AttachmentId"] in self._terminating
        if any(each["BranchInterfaceId"] == interface["NetworkInterfaceId"] for each in self.associations.values()):
            interface["Status"] = "in-use"
        return interface

    def _one(self, interface_id):
        if interface_id not in self._each:
            reply = self._forward("DescribeNetworkInterfaces", {"NetworkInterfaceIds": [interface_id]})
            self._each[interface_id] = reply["NetworkInterfaces"][0]
        return self._corrected(copy.deepcopy(self._each[interface_id]))

    def _address(self, subnet_id):
        subnet = self._moto("DescribeSubnets", {"SubnetIds": [subnet_id]})["Subnets"][0]
        return str(ipaddress.ip_network(subnet["CidrBlock"])[next(self._hosts)]), subnet

    def _run_instances(self, params):
        reply = self._moto("RunInstances", params)
        for instance in reply["Instances"]:
            self._ids |= {each["NetworkInterfaceId"]: instance["VpcId"] for each in instance["NetworkInterfaces"]}
        return reply

    def _describe_instances(self, params):
        if planted := self._instances.get(params["InstanceIds"][0]):
            return {"Reservations": [{"Instances": [planted]}]}
        reply = self._moto("DescribeInstances", params)
        for instance in (each for group in reply["Reservations"] for each in group["Instances"]):
            seen = ((each, self._seen(each["NetworkInterfaceId"])) for each in instance["NetworkInterfaces"])
            attached = [each for each, shown in seen if shown and shown.get("Attachment")]
            instance["NetworkInterfaces"] = [self._corrected(each) for each in attached]
        return reply

    def _describe_network_interfaces(self, params):
        size, asked = params.get("MaxResults"), params.get("NetworkInterfaceIds")
        if size is not None and (asked or not 5 <= size <= 1000):
            raise Refusal("InvalidParameterCombination")
        if asked:
            if None in (found := [self._shown(each) for each in asked]):
                raise Refusal("InvalidNetworkInterfaceID.NotFound")
            return {"NetworkInterfaces": found}
        filters = [(each["Name"], set(each["Values"])) for each in params.get("Filters", ())]
        start, names = int(params.get("NextToken", 0)), list(self._ids)
        end = len(names) if size is None else start + self.dice.choice([0, size // 2, size, size, size])
        page = filter(None, map(self._shown, names[start:end]))
        found = [each for each in page if all(wanted & _values(each, name) for name, wanted in filters)]
        return {"NetworkInterfaces": found, **({"NextToken": str(end)} if end < len(names) else {})}

    def _shown(self, name):
        if name in self.hidden or (interface := self._seen(name)) is None:
            return None
        addresses = [each for each in interface["PrivateIpAddresses"] if each["PrivateIpAddress"] not in self.hidden]
        interface = interface | {"PrivateIpAddresses": addresses}
        if self.attaching and interface["InterfaceType"] == "trunk" and interface.get("Attachment"):
            self.attaching -= 1
            interface["Attachment"] = interface["Attachment"] | {"Status": "attaching"}
        return interface

    def _create_network_interface(self, params):
        if params.get("Groups"):
            self._moto("DescribeSecurityGroups", {"GroupIds": params["Groups"]})
        address, subnet = self._address(params["SubnetId"])
        tracking = params.pop("ConnectionTrackingSpecification", None)
        interface = self._moto("CreateNetworkInterface", {**params, "PrivateIpAddress": address})["NetworkInterface"]
        own = {"InterfaceType": params.get("InterfaceType", "interface"), "Groups": interface["Groups"]}
        own |= {"ConnectionTrackingConfiguration": tracking} if tracking else {}
        self._ids[interface["NetworkInterfaceId"]] = subnet["VpcId"]
        self._own[interface["NetworkInterfaceId"]], self._each[interface["NetworkInterfaceId"]] = own, interface
        for block in subnet.get("Ipv6CidrBlockAssociationSet", ()):
            interface["Ipv6Address"] = str(ipaddress.ip_network(block["Ipv6CidrBlock"])[next(self._hosts)])
        return {"NetworkInterface": interface | own}

    def _create_network_interface_permission(self, params):
        self._one(params["NetworkInterfaceId"])
        if (params["AwsAccountId"], params["Permission"]) == (ACCOUNT, "INSTANCE-ATTACH"):
            self._permitted.add(params["NetworkInterfaceId"])
        return {"InterfacePermission": params}

    def _attach_network_interface(self, params):
        if self._one(params["NetworkInterfaceId"])["Status"] != "available":
            raise Refusal("InvalidNetworkInterface.InUse")
        place = params["InstanceId"], params["DeviceIndex"]
        attachments = (each.get("Attachment", {}) for each in self.interfaces(self._ids[params["NetworkInterfaceId"]]))
        if any((each.get("InstanceId"), each.get("DeviceIndex")) == place for each in attachments):
            raise Refusal("InvalidParameterValue")
        return self._moto("AttachNetworkInterface", params)

    def _modify_network_interface_attribute(self, params):
        if params["Attachment"]["DeleteOnTermination"]:
            self._terminating.add(params["Attachment"]["AttachmentId"])
        return {}

    def _delete_network_interface(self, params):
        name = params["NetworkInterfaceId"]
        if self._one(name).get("Attachment"):
            raise Refusal("InvalidNetworkInterface.InUse")
        self.associations = {key: each for key, each in self.associations.items() if each["BranchInterfaceId"] != name}
        self._ids[name] = None
        return self._moto("DeleteNetworkInterface", params)

    def _associate_trunk_interface(self, params):
        trunk, branch = self._one(params["TrunkInterfaceId"]), self._one(params["BranchInterfaceId"])
        if not {params["TrunkInterfaceId"], params["BranchInterfaceId"]} <= self._permitted:
            raise Refusal("UnauthorizedOperation", 403)
        if trunk["InterfaceType"] != "trunk" or not trunk.get("Attachment") or branch["Status"] != "available":
            raise Refusal("InvalidParameterValue")
        place = params["TrunkInterfaceId"], params["VlanId"]
        if any((each["TrunkInterfaceId"], each["VlanId"]) == place for each in self.associations.values()):
            raise Refusal("InvalidVlanId.Duplicate")
        name = f"trunk-assoc-{secrets.token_hex(4)}"
        params.pop("ClientToken", None)
        self.associations = {**self.associations, name: {**params, "AssociationId": name, "InterfaceProtocol": "VLAN"}}
        return {"InterfaceAssociation": self.associations[name]}

    def _disassociate_trunk_interface(self, params):
        if params["AssociationId"] not in self.associations:
            raise Refusal("InvalidAssociationID.NotFound")
        self.associations = {key: each for key, each in self.associations.items() if key != params["AssociationId"]}
        return {"Return": True}

    def _assign_private_ip_addresses(self, params):
        name, count = params["NetworkInterfaceId"], params.get("SecondaryPrivateIpAddressCount", 0)
        interface, prefixes = self._one(name), params.get("Ipv4PrefixCount", 0)
        held = interface.get("Ipv4Prefixes", [])
        if bool(count) == bool(prefixes):
            raise Refusal("InvalidParameterCombination")
        if len(interface["PrivateIpAddresses"]) + len(held) + count + prefixes > 10:  # no type in these tests has more
            raise Refusal("PrivateIpAddressLimitExceeded")
        if prefixes:
            if self.fragmented:
                raise Refusal("InsufficientCidrBlocks")
            network = ipaddress.ip_network(self._address(interface["SubnetId"])[1]["CidrBlock"])
            added = [{"Ipv4Prefix": f"{network[next(self._prefixes) * 16]}/28"} for _ in range(prefixes)]
            self.amend(name, Ipv4Prefixes=held + added)
            return {"NetworkInterfaceId": name, "AssignedIpv4Prefixes": added}
        added = [self._address(interface["SubnetId"])[0] for _ in range(count)]
        self._moto("AssignPrivateIpAddresses", {"NetworkInterfaceId": name, "PrivateIpAddresses": added})
        if "new addresses" in self.hidden:
            self.hidden.update(added)
        return {"NetworkInterfaceId": name, "AssignedPrivateIpAddresses": [{"PrivateIpAddress": a} for a in added]}

    def _unassign_private_ip_addresses(self, params):
        interface = self._one(name := params["NetworkInterfaceId"])
        prefixes = [each["Ipv4Prefix"] for each in interface.get("Ipv4Prefixes", ())]
        leaving = {*params.get("Ipv4Prefixes", ()), *params.get("PrivateIpAddresses", ())}
        if leaving - {*prefixes, *(each["PrivateIpAddress"] for each in interface["PrivateIpAddresses"])}:
            raise Refusal("InvalidParameterValue")
        self.amend(name, Ipv4Prefixes=[{"Ipv4Prefix": each} for each in prefixes if each not in leaving])
        return self._moto("UnassignPrivateIpAddresses", params) if "PrivateIpAddresses" in params else {}


def _values(interface, name):
    """What a filter of that name is compared with."""
    tags = {each["Key"]: each["Value"] for each in interface.get("TagSet", ())}
    if name.startswith("tag:"):
        return {tags.get(name.removeprefix("tag:"))}
    return {"tag-key": set(tags), "status": {interface["Status"]}, "vpc-id": {interface["VpcId"]}}[name]
