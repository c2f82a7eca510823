"""The process for one version of the source. It declares, installs and runs, each when the supervisor says so.

Until the last step the version before it goes on running, so a mistake in an edit costs nothing.
"""

import asyncio
import os
import socket
import sys
from pathlib import Path
from typing import BinaryIO

import msgspec

from windvane._base.address import Address, listen, show
from windvane._base.errors import Error
from windvane._base.logs import configure_logging, early_records
from windvane._cli.dev import sources
from windvane._cli.dev.install import install
from windvane._cli.dev.session import Report, Session, arguments, say
from windvane._cli.main import reported
from windvane._cli.run import serve
from windvane._cli.why import DEFAULT_ADDRESS
from windvane._flags.parse import Help, parse
from windvane._loader import load
from windvane._manager.operator import Operator, declare, variables
from windvane._manager.plan import Root

_LOOPBACK = "127.0.0.1"


class _Child:
    def __init__(self, session: Session, channel: BinaryIO) -> None:
        self._session, self._channel = session, channel
        self._understood = False  # whether the command line has proved sound

    def main(self) -> int:
        try:
            root = self._declare()
            self._report(Report(sources=sources.loaded()))
            asyncio.run(install(self._session, root))
            root.connection  # noqa: B018 (read before the next version rewrites the file)
            self._report(Report())
        except Exception as error:
            status = _explain(error)
            hopeless = not self._understood and isinstance(error, Error | Help)
            self._report(Report(sources=sources.loaded(error), failed=True, verdict=status if hopeless else None))
            return status
        self._open_debug_port(root)
        return reported(lambda: serve(root))

    def _report(self, report: Report) -> None:
        self._channel.write(msgspec.json.encode(report) + b"\n")
        if not report.failed and not self._channel.readline():
            sys.exit(0)

    def _declare(self) -> Root:
        session = self._session
        with early_records():
            operator, words, flags = load(session.words)
            self._withhold(operator)
            program = f"windvane dev {' '.join(words)}"
            _, common = parse(operator._options, flags, os.environ, dialect=operator._flags, program=program)
            if common.kubeconfig or common.context:
                raise Error("to choose a cluster, put --existing, --kubeconfig and --context before the operator")
            self._understood = True
            root = declare(operator, flags, os.environ, namespace=session.namespace or session.target.namespace)
            if not session.namespace and (own := root.settings.namespace or root.deployment.get("namespace")):
                root = declare(operator, flags, os.environ, namespace=own)
            configure_logging(root.settings.log_level, common.log_format or "text")
        settings = root.settings
        for name in ("metrics", "probes"):
            if getattr(common, name) is None:
                setattr(settings, name, (_LOOPBACK, session.ports[name]))
        if settings.webhooks is not None:
            settings.webhooks = (_LOOPBACK, common.webhook_port or session.ports["webhooks"])
        settings.cert_dir = common.cert_dir or Path(session.folder, "certificates")
        if common.shutdown_grace is None:
            settings.grace = min(settings.grace, 2)  # somebody is waiting for the restart
        return root

    def _withhold(self, operator: Operator) -> None:
        """A shell may be set up for production, where an operator that sees an empty cluster would do harm."""
        if not self._session.existing:
            for name in sorted(variables(operator) & os.environ.keys() - {*self._session.variables}):
                del os.environ[name]
                say(
                    f"ignoring {name} from your shell, as this cluster is not the real one: to use it, add --env {name}"
                )

    def _open_debug_port(self, root: Root) -> None:
        settings = root.settings
        if root.flags.debug is None:
            settings.debug = DEFAULT_ADDRESS if _is_free(DEFAULT_ADDRESS) else (_LOOPBACK, self._session.ports["debug"])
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


def _explain(error: Exception) -> int:
    def fail() -> int:
        raise error

    return reported(fail)


if __name__ == "__main__":
    # Cached bytecode is matched by size and whole second, which two quick saves can share.
    sys.dont_write_bytecode = True
    given, descriptor = arguments()
    os.set_inheritable(descriptor, False)
    sys.exit(_Child(given, socket.socket(fileno=descriptor).makefile("rwb", buffering=0)).main())  # type: ignore[arg-type]
