"""The metrics, probe and debug ports. They are answered off the event loop, so that they can tell of its trouble."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial

from windvane._base.address import Address
from windvane._base.errors import Error
from windvane._inspect.statistics import Inspected
from windvane._plan.settings import Settings
from windvane._serve.replies import Handler, Reply

log = logging.getLogger("windvane.manager")


def open_all(process: Inspected, settings: Settings, stack: AsyncExitStack) -> dict[str, Address]:
    """Returns each port's address, as bound. Metrics and probes may share one."""
    wanted: dict[object, tuple[Address, list[str], dict[str, Handler]]] = {}
    for name, address in (("metrics", settings.metrics), ("probes", settings.probes)):
        if address is not None:
            _, names, routes = wanted.setdefault(address if address[1] else name, (address, [], {}))
            names.append(name)
            routes |= _metrics(process) if name == "metrics" else _probes(process)
    bound: dict[str, Address] = {}
    for address, names, routes in wanted.values():
        bound |= dict.fromkeys(names, _open(address, routes, stack))
    if settings.debug is not None:
        from windvane._inspect.debug import debug_routes
        from windvane._inspect.trends import Trends

        trends = Trends(process)
        try:
            bound["debug"] = _open(settings.debug, debug_routes(asyncio.get_running_loop(), process, trends), stack)
        except Error as error:
            log.warning("no debug port: %s", error)  # the operator does its job without one
        else:
            trends.start()
            stack.callback(trends.close)
    return bound


def _open(address: Address, routes: Mapping[str, Handler], stack: AsyncExitStack) -> Address:
    from windvane._serve.threaded import ThreadedServer

    server = ThreadedServer(address, routes)
    server.start()
    stack.callback(server.close)
    return server.address


def _probes(process: Inspected) -> dict[str, Handler]:
    from windvane._inspect import status
    from windvane._serve.probes import probe

    live, ready = probe(partial(status.liveness, process)), probe(partial(status.readiness, process))
    return {"/healthz": live, "/healthz/*": live, "/readyz": ready, "/readyz/*": ready}


def _metrics(process: Inspected) -> dict[str, Handler]:
    def scrape(_: Mapping[str, str]) -> Reply:
        from prometheus_client import generate_latest  # slow to import, so the first scrape pays and not the start

        return Reply(200, generate_latest(process.registry()), "text/plain; version=0.0.4; charset=utf-8")

    return {"/metrics": scrape}
