"""examples/database.py, with the garbage collector running."""

import pytest

import windvane as wv
from examples.database import Database, DatabaseSpec, operator
from tests.children.support import names
from windvane.kinds.apps_v1 import StatefulSet
from windvane.kinds.batch_v1 import Job
from windvane.kinds.core_v1 import Secret, Service


class Shop:
    def __init__(self, plane, ns):
        self.plane = plane
        self.databases, self.sets, self.services, self.secrets, self.jobs = (
            plane.api(model, ns) for model in (Database, StatefulSet, Service, Secret, Job)
        )

    async def create(self, running, instances):
        spec = DatabaseSpec(version="8.0", instances=instances)
        await self.databases.create(Database(metadata=wv.Meta(name="db"), spec=spec))
        await running.settle()
        assert await self.reason() == "RollingOut"
        await self.roll(running)

    async def roll(self, running):
        await self.plane.make_ready(await self.sets.get("db"))
        await running.settle()

    async def change(self, running, **spec):
        await self.databases.patch(await self.databases.get("db"), {"spec": spec})
        await running.settle()

    async def reason(self):
        return wv.find_condition((await self.databases.get("db")).status.conditions, "Ready").reason

    async def stage(self):
        spec = (await self.sets.get("db")).spec
        return spec.template.spec.containers[0].image.partition(":")[2], spec.update_strategy.rolling_update.partition

    async def is_empty(self):
        return not any([await each.list() for each in (self.databases, self.sets, self.services, self.secrets)])


@pytest.fixture
async def shop(strict):
    return Shop(strict, await strict.namespace())


async def test_services_follow_the_instances_and_the_password_stays(strict, shop):
    async with strict.run(operator) as running:
        await shop.create(running, 3)
        assert wv.is_ready(await shop.databases.get("db"))
        assert await names(shop.services) == ["db", "db-primary", "db-replica-1", "db-replica-2"]
        secret = await shop.secrets.get("db")
        await shop.secrets.patch(secret, secret.with_meta(labels={}))
        await shop.change(running, instances=2)
        await shop.roll(running)
        assert await names(shop.services) == ["db", "db-primary", "db-replica-1"]
        assert (await shop.secrets.get("db")).data == secret.data


async def test_an_upgrade_goes_by_stages_across_a_restart(strict, shop):
    async with strict.run(operator) as running:
        await shop.create(running, 3)
        await shop.change(running, version="8.1")
        assert (await shop.reason(), await shop.stage()) == ("Saving", ("8.0", 0))
        await strict.make_ready(await shop.jobs.get("db-save-8.0"))
        await running.settle()
    async with strict.run(operator) as running:
        await running.settle()
        for partition in (2, 1, 0):
            assert (await shop.reason(), await shop.stage()) == ("RollingOut", ("8.1", partition))
            await shop.roll(running)
        db = await shop.databases.get("db")
        assert (wv.is_ready(db), db.status.version, await names(shop.jobs)) == (True, "8.1", [])


@pytest.mark.parametrize("propagation", ["Foreground", "Background"])
async def test_a_deletion_leaves_nothing(strict, shop, propagation):
    async with strict.run(operator) as running:
        await shop.create(running, 2)
        await shop.databases.delete("db", propagation=propagation)
        await running.until(shop.is_empty, timeout=120)
