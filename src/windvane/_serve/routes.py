"""`Manager.serve`: an operator's own GET routes, answered on the event loop."""

import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path

from windvane._base.address import Address
from windvane._base.errors import Denied
from windvane._base.stacks import crash
from windvane._base.timeouts import Timeouts
from windvane._model.codec import encode
from windvane._serve.tls import Tuning

log = logging.getLogger("windvane.serve")

Route = Callable[..., Awaitable[object]]


@contextlib.asynccontextmanager
async def serve_routes(
    address: Address,
    routes: Mapping[str, Route],
    *,
    cert_dir: Path | None = None,
    tls: Tuning | None = None,
    timeouts: Timeouts | None = None,
) -> AsyncIterator[Address]:
    """Serves inside the block, over TLS if there is a `cert_dir`. Raises `Error` if it cannot start.

    A route is given its path's parameters and, if it requires a second argument, the headers (in any case of letters).
    `bytes` that it returns are sent as plain text, anything else as JSON.
    """
    from aiohttp import web

    from windvane._serve.http import serving, text

    timeouts = timeouts or Timeouts()

    def handler(path: str, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        arguments = inspect.signature(route).parameters.values()
        wants_headers = sum(each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in arguments) > 1

        async def handle(request: web.Request) -> web.Response:
            try:
                parameters = dict(request.match_info)
                result = await (route(parameters, request.headers) if wants_headers else route(parameters))
                # The version tells Prometheus which text format this is, and means nothing to anyone else.
                kind = "text/plain; version=0.0.4; charset=utf-8" if isinstance(result, bytes) else "application/json"
                body = result if isinstance(result, bytes) else encode(result)
                return web.Response(body=body, headers={"Content-Type": kind, "X-Content-Type-Options": "nosniff"})
            except Denied as refusal:
                return text(refusal.code, str(refusal))
            except Exception as error:
                log.error("GET %s failed: %s", path, crash(error))
                return text(500, "internal error: see the log")

        return handle

    app = web.Application()
    for path, route in routes.items():
        app.router.add_get(path, handler(path, route))
    async with serving(app, address, cert_dir, timeouts, tls) as bound:
        yield bound
