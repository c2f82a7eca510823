"""The order in which an install is removed. Each step is repeated until it finds nothing, and only then is it left."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from windvane._base.errors import ApiError, Error
from windvane._cli.uninstall.inventory import Inventory
from windvane._cli.uninstall.server import Found, Server
from windvane._flags.values import printable

_SHOWN = 10
_AT_ONCE = 16


@dataclass(frozen=True)
class Step:
    title: str
    find: Callable[[], Awaitable[list[Found]]]
    act: Callable[[Found], Awaitable[None]] | None  # None only waits


class Removal:
    def __init__(self, server: Server, inventory: Inventory, *, purge: bool, converts: bool) -> None:
        self._server, self._inventory, self._purge, self._converts = server, inventory, purge, converts
        self._guests: dict[str, tuple[Found, list[str]]] = {}
        delete = server.delete
        while_it_runs = [
            Step("users' objects, after their clean-ups", inventory.objects, delete),
            Step("their children", inventory.children, delete),
            # An object made meanwhile goes with its CRD, and still needs its clean-up and perhaps a conversion.
            Step("CRDs", inventory.crds, delete),
        ]
        once_it_has_stopped = [
            Step("its finalizer, with no clean-up, from objects that stay", self._find_guests, self._release),
            Step("what it stored in its namespace", inventory.state, delete),
        ]
        self._steps = [
            # With nothing to answer them they would refuse writes, and perhaps these very deletions.
            Step("webhook configurations", inventory.webhooks, delete),
            *(while_it_runs if purge else ()),
            Step("the Deployment", inventory.deployment, delete),
            # They need their roles until they have finished their work and released the lease.
            Step("its pods", inventory.pods, None),
            Step("what served it", inventory.companions, delete),
            *(once_it_has_stopped if purge else ()),
            Step("its locks", inventory.locks, delete),
            Step("its roles and its account", inventory.access, delete),
            Step("helm's record of it", inventory.releases, delete),
        ]

    async def _find_guests(self) -> list[Found]:
        self._guests = await self._inventory.guests()
        return [found for found, _ in self._guests.values()]

    async def _release(self, found: Found) -> None:
        await self._server.set_finalizers(found, self._guests[found.path][1])

    async def preview(self) -> list[str]:
        """What will go, in lines. Raises `Error` if that would harm another install or another program."""
        inventory = self._inventory
        if namesakes := await inventory.namesakes():
            raise Error(f"{namesakes[0]} has the operator's name but does not run windvane: check --namespace")
        if self._purge and (others := await inventory.other_installs()):
            raise Error(f"a purge would also take the objects of {others[0]}: uninstall that first, or drop --purge")
        lines = [line for step in self._steps for line in _listed(step.title, await step.find())]
        if self._purge and (namespace := await inventory.namespace()) and (lines or not await inventory.tenants()):
            lines += _listed("its namespace, if nothing else is in it", namespace)
        return lines

    async def caveats(self) -> list[str]:
        inventory, objects = self._inventory, await self._inventory.objects()
        held = [each for each in objects if each.meta.get("finalizers")]
        if self._purge:
            idle = "The Deployment has no ready pod. Objects with its finalizers go only once the operator runs."
            return [idle] if held and not await inventory.is_running() else []
        crds, held = await inventory.crds(), [*held, *await self._find_guests()]
        lines = [f"These stay, unless you pass --purge: {_counted([*crds, *objects])}."] if crds else []
        if held:
            lines.append(f"Finalizers stay on {_counted(held)}: deleting one will wait until the operator is back.")
        if crds and self._converts:
            lines.append("Nothing will convert between versions, which can hold up namespace deletion and collection.")
        return lines

    async def run(self, patience: float) -> None:
        """Raises `Error` if a step takes longer than `patience` seconds."""
        for step in self._steps:
            await _finish(step, patience)
        if self._purge:
            strays = await self._inventory.unowned()
            for line in _listed("it also wrote these, which stay as they are outside its namespace", strays):
                print(line)
            await self._remove_namespace()

    async def _remove_namespace(self) -> None:
        for namespace in await self._inventory.namespace():
            try:
                tenants = await self._inventory.tenants()
            except ApiError as error:
                print(f"{namespace} stays, since not all of it can be seen: {error}")
                return
            if tenants:
                print(f"{namespace} stays, since it holds {_counted(tenants)}")
            else:
                await self._server.delete(namespace)
                print(f"removed {namespace}")


async def _finish(step: Step, patience: float) -> None:
    deadline, rounds = time.monotonic() + patience, 0
    while found := await step.find():
        first = found[0]
        holders = f", which has the finalizers {', '.join(held)}" if (held := first.meta.get("finalizers")) else ""
        waiting = printable(f"{_counted(found)}, such as {first}{holders}")
        if rounds and time.monotonic() > deadline:
            raise Error(f"still waiting after {patience:g}s for {waiting}: see to that, then run this again")
        if rounds in (0, 5):
            print(f"  waiting for {waiting}" if rounds else f"removing {step.title}", flush=True)
        for start in range(0, len(found), _AT_ONCE) if step.act else ():
            await asyncio.gather(*(step.act(each) for each in found[start : start + _AT_ONCE] if step.act))
        await asyncio.sleep(min(0.2 * rounds, 2))
        rounds += 1


def _listed(title: str, found: Sequence[Found]) -> list[str]:
    more = [f"and {_counted(found[_SHOWN:])}"] if found[_SHOWN:] else []
    return [f"  {title}:", *(printable(f"    {each}") for each in (*found[:_SHOWN], *more))] if found else []


def _counted(found: Sequence[Found]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in Counter(each.kind for each in found).items())
