"""The rule of writes on fixed seeds. The soak tries fresh ones."""

from soak.writes import restarts, trials


async def test_every_write_stores_what_was_asked_and_changes_nothing_else(plane):
    async with trials.served(plane, range(9)) as subjects:
        writes, breaches = await trials.run(plane, subjects, objects=3)
        skipped, hidden = await restarts.run(plane, subjects)
    assert not breaches and writes == 9 * 3 * 11
    assert not hidden and {"same", "status"} <= set(skipped)
