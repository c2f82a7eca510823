"""The EC2 calls that the controllers make, in their own terms."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from windvane.operators.vpc_resources.aws import Aws, AwsError, Json
from windvane.operators.vpc_resources.limits import Limits
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options

# EC2 is eventually consistent: it may also say this of an interface that it has only just made.
NO_INTERFACE = "InvalidNetworkInterfaceID.NotFound"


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
    secondary_addresses: tuple[str, ...]
    subnet_id: str
    groups: tuple[str, ...]
    tags: Mapping[str, str]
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
    """Every method raises `AwsError`."""

    def __init__(self, aws: Aws, options: Options, metrics: Metrics) -> None:
        self._aws = aws
        self._call = aws.call
        self._options = options
        self._metrics = metrics

    async def instance(self, instance_id: str) -> Instance:
        reply = await self._call("DescribeInstances", InstanceIds=[instance_id])
        for found in (each for group in reply.get("Reservations", ()) for each in group.get("Instances", ())):
            interfaces = tuple(map(_interface, found.get("NetworkInterfaces", ())))
            for each in interfaces:
                if each.attachment and each.attachment.index == each.attachment.card == 0:
                    return Instance(id=instance_id, type=found["InstanceType"], primary=each, interfaces=interfaces)
        raise AwsError("DescribeInstances", "InvalidInstanceID.NotFound", f"{instance_id} has no primary interface")

    async def subnet(self, subnet_id: str) -> Subnet:
        for found in (await self._call("DescribeSubnets", SubnetIds=[subnet_id])).get("Subnets", ()):
            blocks = (
                each["Ipv6CidrBlock"]
                for each in found.get("Ipv6CidrBlockAssociationSet", ())
                if not each.get("Ipv6CidrBlockState", {}).get("State", "").startswith(("disassociat", "fail"))
            )
            return Subnet(id=subnet_id, cidr=found.get("CidrBlock", ""), ipv6_cidr=next(blocks, ""))
        raise AwsError("DescribeSubnets", "InvalidSubnetID.NotFound", subnet_id)

    async def limits(self, instance_type: str) -> Limits | None:
        """None for a type that EC2 does not know. No API tells the branch limit."""
        try:
            reply = await self._call("DescribeInstanceTypes", InstanceTypes=[instance_type])
        except AwsError as error:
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
        reply = await self._call(operation, NetworkInterfaceIds=[interface_id], retry_on=[NO_INTERFACE])
        for found in reply.get("NetworkInterfaces", ()):
            return _interface(found)
        raise AwsError(operation, NO_INTERFACE, interface_id)

    async def search(self, tags: Mapping[str, Sequence[str]], *, status: str | None = None) -> list[Interface]:
        """Every page of the interfaces that have, for each tag, one of its values."""
        filters = {f"tag:{key}": values for key, values in tags.items()}
        filters |= {"status": [status]} if status else {}
        filters |= {"vpc-id": [self._options.vpc_id]} if self._options.vpc_id else {}
        query: Json = {
            "Filters": [{"Name": name, "Values": [*map(_literal, values)]} for name, values in filters.items()],
            "MaxResults": self._options.describe_eni_page_size,
        }
        found: list[Interface] = []
        with self._metrics.searches.count():
            while True:
                reply = await self._call("DescribeNetworkInterfaces", **query)
                found += map(_interface, reply.get("NetworkInterfaces", ()))
                if not reply.get("NextToken"):
                    return found
                query["NextToken"] = reply["NextToken"]

    async def create(
        self, description: str, subnet_id: str, groups: Iterable[str], tags: Mapping[str, str], *, trunk: bool = False
    ) -> Interface:
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        reply = await self._call(
            "CreateNetworkInterface",
            ClientToken=str(uuid.uuid4()),  # the same in each attempt, so that a lost answer makes no second one
            Description=description,
            SubnetId=subnet_id,
            Groups=list(groups),
            TagSpecifications=[{"ResourceType": "network-interface", "Tags": listed}],
            **({"InterfaceType": "trunk"} if trunk else {}),
        )
        return _interface(reply["NetworkInterface"])

    async def permit(self, interface_id: str) -> None:
        """Lets our own account use an interface that the role's account may own."""
        await self._tolerating(
            "InvalidPermission.Duplicate",
            "CreateNetworkInterfacePermission",
            NetworkInterfaceId=interface_id,
            AwsAccountId=await self._aws.account(),
            Permission="INSTANCE-ATTACH",
            retry_on=[NO_INTERFACE],
        )

    async def attach(self, interface_id: str, instance_id: str, index: int) -> str:
        reply = await self._call(
            "AttachNetworkInterface",
            NetworkInterfaceId=interface_id,
            InstanceId=instance_id,
            DeviceIndex=index,
            retry_on=[NO_INTERFACE],
        )
        return str(reply["AttachmentId"])

    async def delete_on_termination(self, interface_id: str, attachment_id: str) -> None:
        attachment = {"AttachmentId": attachment_id, "DeleteOnTermination": True}
        await self._call("ModifyNetworkInterfaceAttribute", NetworkInterfaceId=interface_id, Attachment=attachment)

    async def associate(self, trunk_id: str, branch_id: str, vlan: int) -> str:
        reply = await self._call(
            "AssociateTrunkInterface",
            ClientToken=str(uuid.uuid4()),
            TrunkInterfaceId=trunk_id,
            BranchInterfaceId=branch_id,
            VlanId=vlan,
            retry_on=[NO_INTERFACE],
        )
        return str(reply["InterfaceAssociation"]["AssociationId"])

    async def disassociate(self, association_id: str) -> None:
        gone = "InvalidAssociationID.NotFound"
        await self._tolerating(gone, "DisassociateTrunkInterface", AssociationId=association_id)

    async def delete(self, interface_id: str) -> None:
        await self._tolerating(NO_INTERFACE, "DeleteNetworkInterface", NetworkInterfaceId=interface_id)

    async def assign(self, interface_id: str, count: int) -> list[str]:
        reply = await self._call(
            "AssignPrivateIpAddresses", NetworkInterfaceId=interface_id, SecondaryPrivateIpAddressCount=count
        )
        self._metrics.assigned.inc(count)
        return [each["PrivateIpAddress"] for each in reply.get("AssignedPrivateIpAddresses", ())]

    async def unassign(self, interface_id: str, addresses: list[str]) -> None:
        await self._call("UnassignPrivateIpAddresses", NetworkInterfaceId=interface_id, PrivateIpAddresses=addresses)
        self._metrics.unassigned.inc(len(addresses))

    async def _tolerating(self, code: str, operation: str, *, retry_on: Sequence[str] = (), **given: object) -> None:
        try:
            await self._call(operation, retry_on=retry_on, **given)
        except AwsError as error:
            if error.code != code:
                raise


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
    return Interface(
        id=found["NetworkInterfaceId"],
        type=found.get("InterfaceType", ""),
        status=found.get("Status", ""),
        description=found.get("Description", ""),
        mac=found.get("MacAddress", ""),
        address=address,
        ipv6_address=found.get("Ipv6Address") or next(ipv6, ""),
        secondary_addresses=tuple(each for each in addresses if each != address),
        subnet_id=found.get("SubnetId", ""),
        groups=tuple(each["GroupId"] for each in found.get("Groups", ())),
        tags={each["Key"]: each.get("Value", "") for each in found.get("TagSet", ())},
        attachment=attachment,
    )
