"""The EC2 calls that the controllers make, in their own terms."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from windvane.operators._cloud.aws import Json, failure
from windvane.operators._cloud.errors import CloudError
from windvane.operators._cloud.recent import Recent
from windvane.operators.vpc_resources.aws import Aws
from windvane.operators.vpc_resources.limits import Limits
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options

# EC2 is eventually consistent: it may also say this of an interface that it has only just made.
NO_INTERFACE = "InvalidNetworkInterfaceID.NotFound"
_TRACKING = ("TcpEstablishedTimeout", "UdpStreamTimeout", "UdpTimeout")


@dataclass(frozen=True, kw_only=True)
class Attachment:
    id: str
    instance_id: str
    index: int
    card: int
    status: str
    delete_on_termination: bool


@dataclass(frozen=True, kw_only=True)
class Interface:
    id: str
    type: str
    status: str
    description: str
    mac: str
    address: str
    ipv6_address: str
    blocks: tuple[str, ...]
    """Its secondary addresses, and its IPv4 prefixes."""
    owner_id: str
    vpc_id: str
    subnet_id: str
    groups: tuple[str, ...]
    tags: Mapping[str, str]
    tracking: Mapping[str, int]
    """Those of the time-outs of connection tracking that are set."""
    attachment: Attachment | None


@dataclass(frozen=True, kw_only=True)
class Instance:
    id: str
    type: str
    primary: Interface
    interfaces: tuple[Interface, ...]

    @property
    def trunk(self) -> Interface | None:
        return next((each for each in self.interfaces if each.type == "trunk"), None)


@dataclass(frozen=True, kw_only=True)
class Subnet:
    id: str
    cidr: str
    ipv6_cidr: str


class Ec2:
    """Every method raises `CloudError`. What we have lately made or deleted outweighs what EC2 says of it."""

    def __init__(self, aws: Aws, options: Options, metrics: Metrics) -> None:
        self._aws = aws
        self._call = aws.call
        self._options = options
        self._metrics = metrics
        self._made: Recent[Interface] = Recent(options.ec2_lag_seconds)
        self._deleted: Recent[None] = Recent(options.ec2_lag_seconds)
        self._unanswered: Recent[str] = Recent(options.ec2_lag_seconds)  # client tokens, by what a trunk was to be

    def has_deleted(self, interface_id: str) -> bool:
        return interface_id in self._deleted

    def lately_made(self) -> list[Interface]:
        """As they were when they were made."""
        return self._made.values()

    async def instance(self, instance_id: str) -> Instance:
        reply = await self._call("DescribeInstances", InstanceIds=[instance_id])
        for found in (each for group in reply.get("Reservations", ()) for each in group.get("Instances", ())):
            interfaces = tuple(map(_interface, found.get("NetworkInterfaces", ())))
            for each in interfaces:
                if each.attachment and each.attachment.index == each.attachment.card == 0:
                    return Instance(id=instance_id, type=found["InstanceType"], primary=each, interfaces=interfaces)
        raise failure("DescribeInstances", "InvalidInstanceID.NotFound", f"{instance_id} has no primary interface")

    async def subnet(self, subnet_id: str) -> Subnet:
        for found in (await self._call("DescribeSubnets", SubnetIds=[subnet_id])).get("Subnets", ()):
            blocks = (
                each["Ipv6CidrBlock"]
                for each in found.get("Ipv6CidrBlockAssociationSet", ())
                if not each.get("Ipv6CidrBlockState", {}).get("State", "").startswith(("disassociat", "fail"))
            )
            return Subnet(id=subnet_id, cidr=found.get("CidrBlock", ""), ipv6_cidr=next(blocks, ""))
        raise failure("DescribeSubnets", "InvalidSubnetID.NotFound", subnet_id)

    async def limits(self, instance_type: str) -> Limits | None:
        """None for a type that EC2 does not know. No API tells the branch limit."""
        try:
            reply = await self._call("DescribeInstanceTypes", InstanceTypes=[instance_type])
        except CloudError as error:
            if error.code.startswith("InvalidInstanceType"):
                return None
            raise
        for found in reply.get("InstanceTypes", ()):
            network = found["NetworkInfo"]
            enis, default = network["MaximumNetworkInterfaces"], network.get("DefaultNetworkCardIndex", 0)
            cards = {each["NetworkCardIndex"]: each for each in network.get("NetworkCards", ())}
            on_default = cards.get(default, network)["MaximumNetworkInterfaces"]
            nitro = found.get("Hypervisor") == "nitro" or found.get("BareMetal", False)
            return Limits(enis, on_default, network["Ipv4AddressesPerInterface"], 0, int(nitro))
        return None

    async def interface(self, interface_id: str) -> Interface:
        operation = "DescribeNetworkInterfaces"
        reply = await self._call(operation, wait_on=self._lagging(interface_id), NetworkInterfaceIds=[interface_id])
        for found in reply.get("NetworkInterfaces", ()):
            return _interface(found)
        raise failure(operation, NO_INTERFACE, interface_id)

    async def search(
        self, tags: Mapping[str, Sequence[str] | None], *, status: str | None = None, vpc: str = ""
    ) -> list[Interface]:
        """Every page of the interfaces that have, for each tag, one of its values, or for None any value."""
        filters = [("tag-key", [key]) if values is None else (f"tag:{key}", values) for key, values in tags.items()]
        filters += [("status", [status])] if status else []
        filters += [("vpc-id", [vpc])] if (vpc := self._options.vpc_id or vpc) else []
        query: Json = {
            "Filters": [{"Name": name, "Values": [*map(_literal, values)]} for name, values in filters],
            "MaxResults": self._options.describe_eni_page_size,
        }
        found: list[Interface] = []
        with self._metrics.searches.count():
            while True:
                reply = await self._call("DescribeNetworkInterfaces", **query)
                found += map(_interface, reply.get("NetworkInterfaces", ()))
                if not reply.get("NextToken"):
                    return [each for each in found if each.id not in self._deleted]
                query["NextToken"] = reply["NextToken"]

    async def create(
        self,
        description: str,
        subnet_id: str,
        groups: Iterable[str],
        tags: Mapping[str, str],
        *,
        subject: str,
        trunk: bool = False,
        tracking: Mapping[str, int] | None = None,
    ) -> Interface:
        await self._aws.own_account()  # `permit` needs it, and without it there would be an interface to undo
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        given: Json = {
            "Description": description,
            "SubnetId": subnet_id,
            "Groups": list(groups),
            "TagSpecifications": [{"ResourceType": "network-interface", "Tags": listed}],
            **({"InterfaceType": "trunk"} if trunk else {}),
            **({"ConnectionTrackingSpecification": dict(tracking)} if tracking else {}),
        }
        # The same in each attempt, so that a lost answer makes no second one. A lost branch is deleted, not resumed.
        token = self._unanswered.pop(repr(given)) or str(uuid.uuid4())
        try:
            reply = await self._call("CreateNetworkInterface", subject, ClientToken=token, **given)
        except CloudError as error:
            if trunk and error.uncertain:
                self._unanswered.put(repr(given), token)
            raise
        made = _interface(reply["NetworkInterface"])
        self._made.put(made.id, made)
        return made

    async def permit(self, interface: Interface) -> None:
        """Lets our own account use an interface that the role's account may own."""
        account = await self._aws.own_account() or interface.owner_id
        try:
            await self._change(
                "CreateNetworkInterfacePermission", interface.id, AwsAccountId=account, Permission="INSTANCE-ATTACH"
            )
        except CloudError as error:
            if error.code != "InvalidPermission.Duplicate":
                raise

    async def attach(self, interface_id: str, instance_id: str, index: int) -> str:
        reply = await self._change("AttachNetworkInterface", interface_id, InstanceId=instance_id, DeviceIndex=index)
        return str(reply["AttachmentId"])

    async def delete_on_termination(self, interface_id: str, attachment_id: str) -> None:
        attachment = {"AttachmentId": attachment_id, "DeleteOnTermination": True}
        await self._change("ModifyNetworkInterfaceAttribute", interface_id, Attachment=attachment)

    async def associate(self, trunk_id: str, branch_id: str, vlan: int) -> str:
        reply = await self._call(
            "AssociateTrunkInterface",
            f"of {branch_id} with {trunk_id}",
            self._lagging(branch_id),
            ClientToken=str(uuid.uuid4()),
            TrunkInterfaceId=trunk_id,
            BranchInterfaceId=branch_id,
            VlanId=vlan,
        )
        return str(reply["InterfaceAssociation"]["AssociationId"])

    async def disassociate(self, association_id: str) -> None:
        try:
            await self._call("DisassociateTrunkInterface", f"of {association_id}", AssociationId=association_id)
        except CloudError as error:
            if error.code != "InvalidAssociationID.NotFound":
                raise

    async def delete(self, interface_id: str) -> None:
        try:
            await self._call("DeleteNetworkInterface", f"of {interface_id}", NetworkInterfaceId=interface_id)
        except CloudError as error:
            if error.code != NO_INTERFACE or interface_id in self._made:
                raise
        self._made.pop(interface_id)
        self._deleted.put(interface_id, None)

    async def assign(self, interface_id: str, count: int, *, prefixes: bool) -> list[str]:
        asked = {"Ipv4PrefixCount" if prefixes else "SecondaryPrivateIpAddressCount": count}
        reply = await self._change("AssignPrivateIpAddresses", interface_id, **asked)
        (self._metrics.assigned_prefixes if prefixes else self._metrics.assigned).inc(count)
        if prefixes:
            return [each["Ipv4Prefix"] for each in reply.get("AssignedIpv4Prefixes", ())]
        return [each["PrivateIpAddress"] for each in reply.get("AssignedPrivateIpAddresses", ())]

    async def unassign(self, interface_id: str, blocks: list[str], *, prefixes: bool) -> None:
        given = {"Ipv4Prefixes" if prefixes else "PrivateIpAddresses": blocks}
        await self._change("UnassignPrivateIpAddresses", interface_id, **given)
        (self._metrics.unassigned_prefixes if prefixes else self._metrics.unassigned).inc(len(blocks))

    async def _change(self, operation: str, interface_id: str, **given: object) -> Json:
        lagging = self._lagging(interface_id)
        return await self._call(operation, f"on {interface_id}", lagging, NetworkInterfaceId=interface_id, **given)

    def _lagging(self, interface_id: str) -> tuple[str, ...]:
        return (NO_INTERFACE, "InvalidAttachmentID.NotFound") if interface_id in self._made else ()


def _literal(value: str) -> str:
    """A filter's value is a pattern."""
    return re.sub(r"[*?\\]", r"\\\g<0>", value)


def _interface(found: Json) -> Interface:
    attachment, attached = None, found.get("Attachment") or {}
    if attached.get("AttachmentId") and attached.get("Status") != "detached":
        attachment = Attachment(
            id=attached["AttachmentId"],
            instance_id=attached.get("InstanceId", ""),
            index=attached.get("DeviceIndex", -1),
            card=attached.get("NetworkCardIndex", 0),
            status=attached.get("Status", ""),
            delete_on_termination=attached.get("DeleteOnTermination", False),
        )
    address = found.get("PrivateIpAddress", "")
    addresses = (each["PrivateIpAddress"] for each in found.get("PrivateIpAddresses", ()) if not each.get("Primary"))
    ipv6 = (each["Ipv6Address"] for each in found.get("Ipv6Addresses", ()))
    prefixes = (each["Ipv4Prefix"] for each in found.get("Ipv4Prefixes", ()))
    tracking = found.get("ConnectionTrackingConfiguration", {})
    return Interface(
        id=found["NetworkInterfaceId"],
        type=found.get("InterfaceType", ""),
        status=found.get("Status", ""),
        description=found.get("Description", ""),
        mac=found.get("MacAddress", ""),
        address=address,
        ipv6_address=found.get("Ipv6Address") or next(ipv6, ""),
        blocks=(*(each for each in addresses if each != address), *prefixes),
        owner_id=found.get("OwnerId", ""),
        vpc_id=found.get("VpcId", ""),
        subnet_id=found.get("SubnetId", ""),
        groups=tuple(each["GroupId"] for each in found.get("Groups", ())),
        tags={each["Key"]: each.get("Value", "") for each in found.get("TagSet", ())},
        tracking={name: tracking[name] for name in _TRACKING if name in tracking},
        attachment=attachment,
    )
