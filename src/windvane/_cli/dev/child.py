"""The process for one version of the source. It declares, installs and runs, each when the supervisor says so.

Until the last step the version before it goes on running, so a mistake in an edit costs nothing.
"""

import asyncio
import os
import socket
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from windvane._base.address import Address, listen, show
from windvane._base.errors import Error
from windvane._base.logs import configure_logging, early_records
from windvane._cli import local
from windvane._cli.dev import sources
from windvane._cli.dev.install import install
from windvane._cli.dev.session import Report, Session, arguments, say
from windvane._cli.main import reported
from windvane._cli.run import serve
from windvane._cli.why import DEFAULT_ADDRESS
from windvane._flags.parse import Help
from windvane._loader import load
from windvane._manager.operator import Declared, read_flags
from windvane._plan.plan import Plan
from windvane._plan.settings import Settings

_LOOPBACK = "127.0.0.1"


class _Child:
    def __init__(self, session: Session, channel: BinaryIO) -> None:
        self._session, self._channel = session, channel
        self._understood = False  # whether the command line has proved sound

    def main(self) -> int:
        try:
            declared = self._declare()
            plan = self._on_this_machine(declared.plan)
            self._report(Report(sources=sources.loaded()))
            asyncio.run(install(self._session, plan))
            connection = declared.connection()  # read before the next version rewrites the file
            self._report(Report())
        except Exception as error:
            status = reported(partial(_raise, error))
            hopeless = not self._understood and isinstance(error, Error | Help)
            self._report(Report(sources=sources.loaded(error), failed=True, verdict=status if hopeless else None))
            return status
        plan = self._with_debug_port(plan)
        _say_addresses(plan.settings)
        return reported(lambda: serve(declared, plan, connection))

    def _report(self, report: Report) -> None:
        self._channel.write(msgspec.json.encode(report) + b"\n")
        if not report.failed and not self._channel.readline():
            sys.exit(0)

    def _declare(self) -> Declared:
        session = self._session
        with early_records():
            operator, words, flags = load(session.words)
            if not session.existing:
                local.withhold(operator, session.variables, say)
            program = f"windvane dev {' '.join(words)}"
            _, common = read_flags(operator, flags, os.environ, program)
            if common.kubeconfig or common.context:
                raise Error("to choose a cluster, put --existing, --kubeconfig and --context before the operator")
            self._understood = True
            declared = local.declare_at_home(operator, flags, session.namespace, session.target.namespace)
            configure_logging(declared.plan.settings.log_level, common.log_format or "text")
        return declared

    def _on_this_machine(self, plan: Plan) -> Plan:
        """On the session's ports, which stay the same from one version to the next, unless a flag chose others."""
        flags, settings, ports = plan.flags, plan.settings, self._session.ports
        settings = replace(
            settings,
            metrics=(_LOOPBACK, ports["metrics"]) if flags.metrics is None else settings.metrics,
            probes=(_LOOPBACK, ports["probes"]) if flags.probes is None else settings.probes,
            webhooks=settings.webhooks and (_LOOPBACK, flags.webhook_port or ports["webhooks"]),
            cert_dir=flags.cert_dir or Path(self._session.folder, "certificates"),
            # Somebody is waiting for the restart.
            grace=min(settings.grace, 2) if flags.shutdown_grace is None else settings.grace,
        )
        return replace(plan, settings=settings)

    def _with_debug_port(self, plan: Plan) -> Plan:
        """Call it once the version before has stopped, and has freed the usual port."""
        if plan.flags.debug is not None:
            return plan
        debug = DEFAULT_ADDRESS if _is_free(DEFAULT_ADDRESS) else (_LOOPBACK, self._session.ports["debug"])
        return replace(plan, settings=replace(plan.settings, debug=debug))


def _say_addresses(settings: Settings) -> None:
    pages = {"status": (settings.debug, ""), "metrics": (settings.metrics, "metrics")}
    pages["probes"] = (settings.probes, "readyz")
    for name, (address, path) in pages.items():
        if address is not None and address[1]:
            say(f"  {name:<9}http://{show((address[0] or _LOOPBACK, address[1]))}/{path}")
    if settings.debug is not None:
        flag = "" if settings.debug == DEFAULT_ADDRESS else f" --address {show(settings.debug)}"
        say(f"  {'ask':<9}windvane why{flag} NAMESPACE/NAME")


def _is_free(address: Address) -> bool:
    try:
        listen(address).close()
    except Error:
        return False
    return True


def _raise(error: Exception) -> int:
    raise error


if __name__ == "__main__":
    # Cached bytecode is matched by size and whole second, which two quick saves can share.
    sys.dont_write_bytecode = True
    given, descriptor = arguments()
    os.set_inheritable(descriptor, False)
    sys.exit(_Child(given, socket.socket(fileno=descriptor).makefile("rwb", buffering=0)).main())  # type: ignore[arg-type]
