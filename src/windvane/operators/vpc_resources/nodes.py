"""The controller that readies each managed node: its trunk or its pool, and then its capacity."""

import logging
import time
from dataclasses import dataclass, field
from importlib import metadata

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources import limits, names
from windvane.operators.vpc_resources.attach import ensure_trunk
from windvane.operators.vpc_resources.ec2 import Instance, Interface, Subnet
from windvane.operators.vpc_resources.kinds import ENIConfig, Node
from windvane.operators.vpc_resources.limits import Limits
from windvane.operators.vpc_resources.pool import PER_PREFIX, Pool
from windvane.operators.vpc_resources.shared import PACE, Offer, Shared, instance_ids
from windvane.operators.vpc_resources.trunk import Trunk

log = logging.getLogger("windvane.vpc-resources")


@dataclass
class _Known:
    """What has been learnt and said about one node, so that a run at rest calls and writes nothing."""

    identity: tuple[str, str]
    instance: Instance | None = None
    subnet: Subnet | None = None
    greeted: bool = False
    said: dict[str, str] = field(default_factory=dict)


class Nodes:
    def __init__(self, mgr: wv.Manager, shared: Shared) -> None:
        self._shared = shared
        self._configs = mgr.cache(ENIConfig, optional="unserved")
        self._known: dict[str, _Known] = {}
        self._limits: dict[str, Limits | None] = {}
        # The pods yield no key, but no key runs until all sources have synced.
        keys: list[wv.Keys[str]] = [shared.nodes.keys(instance_ids), shared.pods.keys(lambda _: ())]
        declare = mgr.controller(*keys, name="nodes", workers=shared.options.node_mgr_workers, **PACE)
        declare(shared.health.watched("nodes", self._reconcile))
        self._cooldown: float | None = None
        mgr.singleton(name="cooldown")(self._announce_cooldown)
        self._greeting = f"The node is managed by windvane's vpc-resources, version {metadata.version('windvane')}"

        @mgr.startup
        async def read_limits() -> None:
            self._limits.update(limits.load(shared.options.instance_limits_file))

    async def _announce_cooldown(self) -> None:
        cooldown = (await self._shared.settings.get()).cooldown
        if self._cooldown not in (None, cooldown):
            message = f"Released branch interfaces now cool down for {cooldown:g} seconds"
            for node in await self._shared.nodes.list():
                if not node.auto_mode:
                    self._shared.events.normal(node, "BranchENICoolDownPeriodUpdated", message)
        self._cooldown = cooldown

    def _greet(self, node: Node, known: _Known) -> None:
        if not known.greeted:
            known.greeted = True
            self._shared.events.normal(node, "ControllerVersionNotice", self._greeting)

    async def _reconcile(self, instance_id: str) -> None:
        shared = self._shared
        nodes = [each for each in await shared.on_instance.get(instance_id) if not each.auto_mode]
        if not nodes:
            self._known.pop(instance_id, None)
            shared.offers.remove(instance_id)
            return
        node = max(nodes, key=lambda each: str(each.metadata.creation_timestamp))
        # An instance keeps its id when it is stopped and given another type.
        identity = (node.metadata.uid, node.metadata.labels.get(names.TYPE_LABEL, ""))
        known = self._known.get(instance_id)
        if known is None or known.identity != identity:
            known = self._known[instance_id] = _Known(identity)
        offer = None
        try:
            if node.os == "linux":
                offer = await self._linux(node, known)
            elif node.os == "windows" and (await shared.settings.get()).windows_ipam:
                offer = await self._windows(node, known)
        except BaseException:
            shared.offers.remove(instance_id)  # it may name a subnet or groups that are no longer wanted
            raise
        if offer is None:
            shared.offers.remove(instance_id)
            return
        shared.offers.put(instance_id, offer)
        if wv.parse_quantity(node.status.capacity.get(offer.resource, "-1")) != offer.capacity:
            with shared.metrics.advertise.count(offer.resource):
                capacity = {offer.resource: str(offer.capacity)}
                await shared.nodes.patch(node, {"status": {"capacity": capacity}}, subresource="status")

    async def _linux(self, node: Node, known: _Known) -> Offer | None:
        shared = self._shared
        features = await self._features(node)
        offer = None
        if names.TRUNK_LABEL in node.metadata.labels or "SecurityGroupsForPods" in features:
            self._greet(node, known)
            config = node.metadata.labels.get(names.ENI_CONFIG_LABEL) or features.get("CustomNetworking")
            try:
                offer = await self._trunked(node, known, config)
            except CloudError as error:
                shared.metrics.trunk_errors.labels(shared.metrics.api_label(error.operation)).inc()
                shared.metrics.branch_errors.labels("init").inc()
                shared.events.warning(node, "TrunkENICreationFailed", _advice(error))
                shared.events.normal(node, "NodeTrunkFailedInit", "The node's trunk interface could not be set up")
                raise
        if offer is None and await shared.trunks.get(node.instance_id) is None:
            # A node that was managed once may still have branches to give back, even of pods that have gone.
            pods = await shared.pods_on(node.instance_id)
            if names.POD_ENI in node.status.capacity or any(names.POD_ENI in pod.metadata.annotations for pod in pods):
                trunk = (await self._instance(node, known)).trunk
                if trunk is not None:
                    await self._load(node, trunk, new=False)
        return offer

    async def _features(self, node: Node) -> dict[str, str]:
        cni_node = await self._shared.cni_nodes.get(node.key)
        if cni_node is not None and cni_node.foreign:
            return {}
        spec = cni_node.spec if cni_node is not None and cni_node.belongs_to(node) else node.carried_spec
        return {each.name: each.value for each in spec.features}

    async def _trunked(self, node: Node, known: _Known, config_name: str | None) -> Offer | None:
        shared = self._shared
        config = await self._configs.get(config_name) if config_name else None
        if config_name is not None and not (config and config.spec.subnet):
            cause = f"ENIConfig {config_name} is missing or has no subnet" if config_name else "no ENIConfig is named"
            self._warn(node, known, "EniConfigNameNotFound", f"The node uses custom networking, but {cause}")
            return None
        known.said.pop("EniConfigNameNotFound", None)
        described = known.instance is None
        instance = await self._instance(node, known)
        allowed = self._limits.get(instance.type)  # EC2 could add nothing: it tells no branch limit
        if allowed is None or not allowed.branch_enis:
            self._unsupported(node, known, instance, "branch interfaces")
            return None
        offer = Offer(
            resource=names.POD_ENI,
            capacity=allowed.branch_enis,
            subnet=await self._subnet(known, config.spec.subnet if config else instance.primary.subnet_id),
            groups=(config.spec.security_groups if config else ()) or instance.primary.groups,
            tracking=instance.primary.tracking,
        )
        trunk = await shared.trunks.get(instance.id)
        if trunk is None:
            began = time.monotonic()
            known.instance = None  # if this attempt fails, the next must see what it did
            instance = instance if described else await shared.ec2.instance(instance.id)
            interface, new = await ensure_trunk(shared, instance, allowed, offer)
            trunk, known.instance = await self._load(node, interface, new=new), instance
            shared.metrics.branch_latency.labels("init_trunk", "1").observe(time.monotonic() - began)
            shared.events.normal(node, "NodeTrunkInitiated", f"The trunk interface {interface.id} is ready")
        trunk.node_name, has = node.key.name, trunk.interface
        if config and (has.subnet_id, set(has.groups)) != (offer.subnet.id, set(offer.groups)):
            message = (
                f"The trunk {has.id} has {has.subnet_id} and {', '.join(sorted(has.groups))}, but ENIConfig "
                f"{config_name} asks for {offer.subnet.id} and {', '.join(offer.groups)}. Only new branches follow it"
            )
            if self._warn(node, known, "TrunkENIConfigMismatch", message):
                shared.metrics.mismatched_trunks.labels("subnet").inc(has.subnet_id != offer.subnet.id)
                shared.metrics.mismatched_trunks.labels("security_groups").inc(set(has.groups) != set(offer.groups))
        return offer

    async def _load(self, node: Node, interface: Interface, *, new: bool) -> Trunk:
        shared = self._shared
        trunk = Trunk(interface, node.instance_id, node.key.name, shared.held)
        if not new:
            trunk.recheck_at = shared.caught_up_at
            listed = await shared.inventory.branches(interface)
            pods = await shared.pods_on(node.instance_id)
            trunk.adopt(pods)
            trunk.merge(listed, (), time.monotonic())
            trunk.observe(pods, time.monotonic())
            leaked = sum(each.state == "cooling" for each in trunk.branches)
            shared.metrics.branch_successes.labels("leaked_branch_enis").inc(leaked)
        shared.trunks.put(node.instance_id, trunk)
        log.info("node %s has the trunk %s, with %d branches", node.key, interface.id, len(trunk.branches))
        return trunk

    async def _windows(self, node: Node, known: _Known) -> Offer | None:
        shared = self._shared
        self._greet(node, known)
        instance = await self._instance(node, known)
        if instance.type not in self._limits:
            self._limits[instance.type] = await shared.ec2.limits(instance.type)
        allowed = self._limits[instance.type]
        if allowed is None or allowed.ipv4_per_eni < 2:
            self._unsupported(node, known, instance, "secondary addresses")
            return None
        subnet = await self._subnet(known, instance.primary.subnet_id)
        pool = await shared.pools.get(instance.id)
        if pool is None or await shared.offers.get(instance.id) is None:
            # A pool that was out of service keeps its ledger: an annotation may have been on its way to a pod.
            timing = shared.options.min_cooldown_seconds, shared.options.ec2_lag_seconds
            pool = pool or Pool(instance.primary, node.key.name, subnet.cidr.rpartition("/")[2], *timing)
            pool.doubt(shared.caught_up_at)
            began = time.monotonic()
            interface = await shared.ec2.interface(pool.interface_id)
            pool.observe(await shared.pods_on(instance.id), time.monotonic())
            pool.show(interface.blocks, began)
            shared.pools.put(instance.id, pool)
        pool.node_name = node.key.name
        prefixes = bool(allowed.nitro) and (await shared.settings.get()).prefix_delegation
        capacity = (allowed.ipv4_per_eni - 1) * (PER_PREFIX if prefixes else 1)
        return Offer(resource=names.PRIVATE_IP, capacity=capacity, subnet=subnet, prefixes=prefixes)

    async def _instance(self, node: Node, known: _Known) -> Instance:
        known.instance = known.instance or await self._shared.ec2.instance(node.instance_id)
        return known.instance

    async def _subnet(self, known: _Known, subnet_id: str) -> Subnet:
        if known.subnet is None or known.subnet.id != subnet_id:
            known.subnet = await self._shared.ec2.subnet(subnet_id)
        return known.subnet

    def _unsupported(self, node: Node, known: _Known, instance: Instance, what: str) -> None:
        advice = "if it does, add a row for it to --instance-limits-file"
        self._warn(
            node, known, "Unsupported", f"The instance type {instance.type} is not known to have {what}; {advice}"
        )

    def _warn(self, node: Node, known: _Known, reason: str, message: str) -> bool:
        """Returns whether it is news."""
        if known.said.get(reason) == message:
            return False
        known.said[reason] = message
        self._shared.events.warning(node, reason, message)
        log.warning("node %s: %s", node.key, message)
        return True


def _advice(error: CloudError) -> str:
    """Only the code, so that repeats are one Event."""
    message = f"Cannot set up the trunk interface: {error.operation} failed with {error.code}"
    if error.code == "UnauthorizedOperation":
        message += "; check that the role has the IAM policy AmazonEKSVPCResourceController"
    return message
