"""What the event loop of `windvane run` logs by itself."""

import asyncio
import time
from contextlib import suppress

import pytest

from tests.support.connecting import connect
from windvane._cli.run import _on_loop_error

uvloop = pytest.importorskip("uvloop")


def test_a_connection_given_up_at_any_step_of_its_handshake_logs_no_error(plane, caplog):
    async def give_up_at_each_step():
        asyncio.get_running_loop().set_exception_handler(_on_loop_error)
        for steps in [*range(1, 13)] * 2:
            async with connect(plane.connection) as transport:
                request = asyncio.create_task(transport.request("GET", "/version"))
                for _ in range(steps):
                    await asyncio.sleep(0)
                    time.sleep(0.01)  # as in a frozen process, the server's answer is there by the next step
                request.cancel()
                with suppress(asyncio.CancelledError):
                    await request

    uvloop.run(give_up_at_each_step())
    assert not caplog.records


def test_any_other_error_of_the_loop_is_logged(caplog):
    async def fail():
        asyncio.get_running_loop().set_exception_handler(_on_loop_error)
        asyncio.get_running_loop().call_soon(int, "not a number")
        await asyncio.sleep(0)

    uvloop.run(fail())
    assert [each.exc_info[0] for each in caplog.records] == [ValueError]
