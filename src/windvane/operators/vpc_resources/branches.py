"""The controller that gives Linux pods their branch interfaces."""

import logging
import time

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.annotations import Entry
from windvane.operators.vpc_resources.kinds import Pod
from windvane.operators.vpc_resources.names import POD_ENI
from windvane.operators.vpc_resources.release import Release
from windvane.operators.vpc_resources.shared import PACE, Offer, Shared
from windvane.operators.vpc_resources.trunk import Branch, Trunk

log = logging.getLogger("windvane.vpc-resources")

_DESCRIPTION = "aws-k8s-branch-eni"


class Branches:
    def __init__(self, mgr: wv.Manager, shared: Shared) -> None:
        self._shared = shared
        keys = shared.pods.keys(lambda pod: [pod.key] if pod.lacks(POD_ENI) else [])
        declare = mgr.controller(keys, name="branches", workers=shared.options.max_pod_reconcile, **PACE)
        self._release = Release(mgr, shared, declare(shared.health.watched("branches", self._reconcile)))

    async def _reconcile(self, key: wv.Key) -> None:
        shared = self._shared
        pod = await shared.pods.get(key)
        if pod is None or not pod.lacks(POD_ENI) or await self._place(pod) is None:
            return
        with shared.metrics.job(POD_ENI):
            with shared.metrics.get_pod.count():
                live = await shared.pods.live.get(key)  # for its labels
            if live is None or live.metadata.uid != pod.metadata.uid:
                shared.metrics.jobs_not_found.labels(POD_ENI).inc()
                return
            if not live.lacks(POD_ENI):
                return
            groups = await shared.policies.groups(live)
            # Again, as the room may have gone meanwhile. Nothing yields between this and the reservation.
            if (place := await self._place(pod)) is None:
                return
            trunk, offer = place
            try:
                branches = trunk.owned_by(pod.metadata.uid) or await self._make(pod, trunk, offer, groups)
                await self._hand_over(pod, branches)
            finally:
                self._release.wake(trunk)

    async def _place(self, pod: Pod) -> tuple[Trunk, Offer] | None:
        """None if the pod must wait; it is then woken when that may have changed."""
        found = await self._shared.offer_for(pod, POD_ENI)
        trunk = await self._shared.trunks.get(found[0]) if found else None
        if found is None or trunk is None:
            return None
        offer, count = found[1], pod.lacks(POD_ENI)
        if trunk.owned_by(pod.metadata.uid) or trunk.has_room(count, offer.capacity):
            trunk.waiting.pop(pod.key, None)
            return trunk, offer
        if pod.key not in trunk.waiting:
            message = f"Waiting for room for {count} of the node's {offer.capacity} branch interfaces"
            self._shared.events.warning(pod, "BranchAllocationFailed", message)
        trunk.waiting[pod.key] = None
        return None

    async def _make(self, pod: Pod, trunk: Trunk, offer: Offer, matched: list[str]) -> list[Branch]:
        shared, began, count = self._shared, time.monotonic(), pod.lacks(POD_ENI)
        groups = matched or list(offer.groups)
        if matched:
            shared.events.normal(pod, "SecurityGroupRequested", f"The pod gets the groups {', '.join(groups)}")
        else:
            message = f"No SecurityGroupPolicy matches, so the node's security groups are used: {', '.join(groups)}"
            shared.events.warning(pod, "SecurityGroupRequested", message)
        untried, made = trunk.reserve(pod.metadata.uid, count), []
        try:
            while untried:
                made.append(branch := untried.pop(0))
                try:
                    await self._build(pod, trunk, branch, offer, groups)
                except CloudError as error:
                    if error.code != "InvalidVlanId.Duplicate":
                        raise
                    # The id is in a tag, and tags are set only at creation: the next id takes another interface.
                    log.warning("VLAN id %d is already taken on %s", branch.entry.vlan_id, trunk.interface.id)
                    trunk.block(branch.entry.vlan_id, time.monotonic())
                    if not (substitute := trunk.reserve(pod.metadata.uid, 1)):
                        raise
                    untried += substitute
                    made.pop().state = "doomed"
                    self._release.wake(trunk)
        except BaseException as error:
            for branch in untried:
                trunk.drop(branch)
            for branch in made:
                if branch.entry.eni_id or _may_have_landed(error):
                    branch.state = "doomed"
                else:
                    trunk.drop(branch)
            if isinstance(error, CloudError):
                shared.metrics.trunk_errors.labels(shared.metrics.api_label(error.operation)).inc()
                shared.metrics.branch_errors.labels("create_branch_eni").inc()
                shared.metrics.branch_failures.labels("creating_branch_eni_failed").inc()
                shared.events.warning(pod, "BranchAllocationFailed", f"Cannot make a branch interface: {error}")
            raise
        shared.metrics.branch_latency.labels("create_branch_eni", str(count)).observe(time.monotonic() - began)
        shared.metrics.branch_successes.labels("created_branch_eni_succeeded").inc(count)
        return made

    async def _build(self, pod: Pod, trunk: Trunk, branch: Branch, offer: Offer, groups: list[str]) -> None:
        ec2, vlan = self._shared.ec2, branch.entry.vlan_id
        tags = names.common_tags(self._shared.options.cluster_name, trunk.instance_id)
        tags |= {names.TRUNK_TAG: trunk.interface.id, names.VLAN_TAG: str(vlan)}
        subject = f"for pod {pod.key}"
        interface = await ec2.create(
            _DESCRIPTION, offer.subnet.id, groups, tags, subject=subject, tracking=offer.tracking
        )
        entry = Entry(
            eni_id=interface.id,
            if_address=interface.mac,
            private_ip=interface.address,
            ipv6_addr=interface.ipv6_address,
            vlan_id=vlan,
            subnet_cidr=offer.subnet.cidr,
            subnet_v6_cidr=offer.subnet.ipv6_cidr,
        )
        trunk.created(branch, entry)
        await ec2.permit(interface)
        branch.entry = wv.replace(entry, association_id=await ec2.associate(trunk.interface.id, interface.id, vlan))

    async def _hand_over(self, pod: Pod, branches: list[Branch]) -> None:
        """Unless the pod is known not to have the annotation, the branches stay its own and are offered again."""
        shared, value = self._shared, annotations.encode([each.entry for each in branches])
        first_offer = branches[0].state == "making"
        try:
            await shared.annotate(pod, POD_ENI, value)
        except wv.ApiError as error:
            shared.metrics.branch_errors.labels("annotate_branch_eni").inc()
            shared.events.warning(pod, "BranchENIAnnotationFailed", f"Cannot annotate the pod: {error}")
            if first_offer and await self._refused(pod, error):
                for branch in branches:
                    branch.state = "doomed"
            if isinstance(error, wv.NotFound):
                return
            raise
        finally:
            for branch in branches:
                if branch.state == "making":
                    branch.state = "used"
        shared.events.normal(pod, "ResourceAllocated", f"Allocated {value} to the pod")
        log.info("pod %s has the branch %s", pod.key, ", ".join(each.entry.eni_id for each in branches))

    async def _refused(self, pod: Pod, error: wv.ApiError) -> bool:
        if error.code in (0, 408) or error.code >= 500:
            return False  # the patch may still be on its way: a write that etcd is slow to commit gives 500
        with self._shared.metrics.get_pod.count():
            live = await self._shared.pods.live.get(pod.key)
        if live is None or live.metadata.uid != pod.metadata.uid:
            self._shared.metrics.jobs_not_found.labels(POD_ENI).inc()
            return True
        return POD_ENI not in live.metadata.annotations


def _may_have_landed(error: BaseException) -> bool:
    """Any `Error` of another class is the fence's, which comes before the call is sent."""
    return error.uncertain if isinstance(error, CloudError) else not isinstance(error, wv.Error)
