"""Follows the ClusterSet: connects to its leader, starts what runs on that connection, and leaves again.

Mounts nest as their lifetimes do. `member` is chosen by discovery, `member/leader` lasts while the address and
credentials do, and `member/leader/sync` starts afresh, with new lists, each time that the leader answers again.
"""

import itertools
import logging
from functools import partial

import windvane as wv
from windvane.kinds.core_v1 import Secret
from windvane.operators.multicluster import clusterset
from windvane.operators.multicluster.kinds import ClusterSet, EndpointSlice
from windvane.operators.multicluster.member import (
    announcing,
    gateways,
    labels,
    policies,
    service_exports,
    service_imports,
)
from windvane.operators.multicluster.member.announcing import Contact, Membership
from windvane.operators.multicluster.member.area import Area
from windvane.operators.multicluster.member.home import Home

log = logging.getLogger("windvane.multicluster")

_CREDENTIALS = ("ca.crt", "token")


def declare(mgr: wv.Manager, sets: wv.Cache[ClusterSet], home: Home) -> None:
    secrets = mgr.cache(Secret, namespace=mgr.namespace, trim=_credentials_only)
    slices = mgr.api(EndpointSlice, "list", "watch", optional=True)

    def setup(child: wv.Manager, sliced: bool) -> None:
        _Member(child, sets, secrets, home, service_exports.backends(child, sliced=sliced))

    @mgr.startup
    async def discover() -> None:
        sliced = await slices.served()
        log.info("backends are read from %s", "EndpointSlices" if sliced else "Endpoints")
        await mgr.mount("member", setup, sliced)


def _credentials_only(secret: Secret) -> Secret:
    data = {key: value for key, value in secret.data.items() if key in _CREDENTIALS}
    return Secret(metadata=wv.replace(secret.metadata, labels={}, annotations={}), data=data)


class _Member:
    def __init__(
        self,
        mgr: wv.Manager,
        sets: wv.Cache[ClusterSet],
        secrets: wv.Cache[Secret],
        home: Home,
        backends: service_exports.Backends,
    ) -> None:
        self._mgr, self._sets, self._secrets, self._home, self._backends = mgr, sets, secrets, home, backends
        self._contacts: wv.Table[Membership, Contact] = mgr.table("contact", initial={})
        self._farewells: wv.Table[Membership, wv.Connection] = mgr.table("farewells", initial={})
        self._membership: Membership | None = None
        self._connection: wv.Connection | None = None  # the last that was complete: the Secret may be deleted first
        self._announced = False
        self._swept = False
        mgr.singleton(backoff=(0.1, 15))(self._join)
        mgr.singleton()(self._status)
        mgr.controller(self._farewells.keys())(self._leave)

    async def _join(self) -> None:
        mgr, found = self._mgr, await clusterset.current(self._sets)
        membership = None if found is None else Membership.of(found)
        if membership != self._membership:
            await mgr.unmount("leader")
            if self._membership is not None and self._connection is not None:
                self._farewells.put(self._membership, self._connection)
            self._contacts.reset({})
            self._membership, self._connection, self._announced = membership, None, False
        if found is None or membership is None:
            await mgr.unmount("gateway")
            if not self._swept:
                await self._home.sweep()
                self._swept = True
            return
        self._swept = False
        await mgr.mount("gateway", gateways.elect, self._home)
        if not membership.cluster:
            return
        try:
            self._connection = await self._connect(found)
            self._farewells.remove(membership)
            await mgr.mount("leader", self._on_leader, membership, cluster=self._connection)
        except wv.ApiError:
            raise  # a fault of our own cluster says nothing about the leader
        except wv.Error as error:
            await mgr.unmount("leader")
            self._note(membership, str(error))
            raise wv.Terminal(f"cannot connect to the leader: {error}") from None

    async def _connect(self, found: ClusterSet) -> wv.Connection:
        leader = found.leader
        if not (leader.server and leader.secret and found.spec.namespace):
            raise wv.Error("the ClusterSet needs spec.namespace, and a server and a secret for its leader")
        if leader.server.strip().lower().startswith("http://"):
            raise wv.Error("the leader's server must be an https URL: the token is not sent in the clear")
        secret = await self._secrets.get(leader.secret)
        where = f"the Secret {self._home.namespace}/{leader.secret}"
        if secret is None:
            raise wv.Error(f"{where} does not exist")
        for key in _CREDENTIALS:
            if not secret.data.get(key, b"").strip():
                raise wv.Error(f"{where} has no {key}")
        try:
            token = secret.data["token"].decode().strip()
        except UnicodeDecodeError:
            raise wv.Error(f"the token in {where} is not UTF-8 text") from None
        return wv.Connection(leader.server, ca=secret.data["ca.crt"], token=token)

    def _note(self, membership: Membership, problem: str | None) -> None:
        self._announced |= problem is None
        self._contacts.put(membership, Contact(problem, self._announced))

    def _on_leader(self, remote: wv.Manager, membership: Membership) -> None:
        connections = itertools.count()

        def sync(child: wv.Manager, _: int) -> None:
            area = Area(child, membership.area, membership.cluster)
            service_exports.declare(child, self._home, area, self._backends)
            service_imports.declare(child, self._home, area)
            gateways.exchange(child, self._home, area)
            policies.declare(child, self._home, area)
            labels.declare(child, self._home, area)

        async def tell(problem: str | None) -> None:
            if problem is None:
                log.info("connected to the leader %s as %s", membership.leader, membership.cluster)
                await remote.mount("sync", sync, next(connections))
            else:
                # `sync` stays, and goes on repairing local objects from the imports that it last saw.
                log.warning("not connected to the leader %s: %s; trying again", membership.leader, problem)
            self._note(membership, problem)

        announcing.keep_announcing(remote, membership, tell)

    async def _leave(self, membership: Membership) -> None:
        name, connection = f"farewell {'.'.join(membership)}", await self._farewells.get(membership)
        if connection is None:
            await self._mgr.unmount(name)
        else:
            setup = partial(announcing.say_farewell, done=partial(self._farewells.remove, membership))
            await self._mgr.mount(name, setup, membership, cluster=connection)

    async def _status(self) -> None:
        found = await clusterset.current(self._sets)
        if found is None or not found.spec.cluster_id:
            return
        contact = await self._contacts.get(Membership.of(found))
        # After a restart, the last word stands until the first announce has been tried.
        if contact is not None or not found.status.conditions:
            await self._sets.set_status(found, announcing.status(found, contact))
