"""Running an aiohttp application on the event loop, with or without TLS."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from windvane._base.address import Address, listen
from windvane._base.timeouts import Timeouts
from windvane._serve.tls import ServingCertificate, Tuning

_DRAIN = 5
# Longer than the API server keeps an idle connection (90 s), so that it never posts into one we are closing.
_IDLE = 120

# aiohttp reports a malformed request with a traceback that quotes its bytes. The client has had its 400.
_silent = logging.Logger("windvane.http", logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def serving(
    app: web.Application, address: Address, cert_dir: Path | None, timeouts: Timeouts, tls: Tuning | None = None
) -> AsyncIterator[Address]:
    """Serves inside the block, and lets requests under way finish after it. Yields the address with its real port."""
    certificate = ServingCertificate(cert_dir, tls) if cert_dir is not None else None
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_silent,
        auto_decompress=False,
        handler_cancellation=True,
        keepalive_timeout=_IDLE,
        shutdown_timeout=_DRAIN,
    )
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(listen(address))
        port = listener.getsockname()[1]
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener, ssl_context=certificate.context if certificate else None).start()
        if certificate is not None:
            # Not in a TaskGroup, which would wrap the block's own errors.
            follower = asyncio.create_task(certificate.follow(timeouts.reload), name="serving certificate")
            stack.push_async_callback(asyncio.wait, [follower])
            stack.callback(follower.cancel)
        yield address[0], port


def text(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=message + "\n", headers={"X-Content-Type-Options": "nosniff"})
