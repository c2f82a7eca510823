"""One listing of a VPC's branch interfaces, shared by every trunk that is loaded at about the same time.

EC2 may cut a page before it filters, so a search for one trunk's branches can cost as many calls as a search for all.
"""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass

from windvane.operators.vpc_resources import names
from windvane.operators.vpc_resources.ec2 import Ec2, Interface

_KEPT_FOR = 300.0


@dataclass(frozen=True, eq=False)
class _Listing:
    began: float
    by_trunk: dict[str, list[Interface]]


class Inventory:
    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._listings: dict[str, _Listing] = {}  # by VPC
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def branches(self, trunk: Interface, *, since: float = -float("inf")) -> list[Interface]:
        """From a listing that began no earlier than `since`. Raises `CloudError`."""
        vpc = trunk.vpc_id
        async with self._turns[vpc]:
            listing = self._listings.get(vpc)
            if listing is None or listing.began < since:
                listing = _Listing(time.monotonic(), {})
                for each in await self._ec2.search({names.TRUNK_TAG: None}, vpc=vpc):
                    listing.by_trunk.setdefault(each.tags.get(names.TRUNK_TAG, ""), []).append(each)
                self._listings[vpc] = listing
                asyncio.get_running_loop().call_later(_KEPT_FOR, self._forget, vpc, listing.began)
        return [each for each in listing.by_trunk.get(trunk.id, ()) if not self._ec2.has_deleted(each.id)]

    def _forget(self, vpc: str, began: float) -> None:
        if vpc in self._listings and self._listings[vpc].began == began:
            del self._listings[vpc]
