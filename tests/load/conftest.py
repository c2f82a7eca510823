import pytest


@pytest.fixture
async def ns(plane):
    return await plane.namespace()


@pytest.fixture
async def relay(plane):
    async with plane.relay() as started:
        yield started
