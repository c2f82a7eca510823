"""A server's certificate, following the files in a directory."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from windvane._base import threads
from windvane._base.errors import Error
from windvane._base.files import read_file
from windvane._base.once import LogOnce

log = logging.getLogger("windvane.serve")

Tuning = Callable[[ssl.SSLContext], None]


class ServingCertificate:
    """`tls.crt` and `tls.key`, compared by content because the kubelet swaps symlinks and keeps no useful times."""

    def __init__(self, directory: Path, tune: Tuning | None = None) -> None:
        """Raises `Error` unless the directory holds a pair that can be served."""
        self._tune = tune
        self._files = directory / "tls.crt", directory / "tls.key"
        self._content = self._read()
        self._current = self._load()
        # A listener's context is fixed, and loading a bad pair into it would spoil the good one. So each pair
        # gets a context of its own, chosen per handshake: OpenSSL calls this whether or not a name was sent.
        self.context = self._current
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current

    def _read(self) -> list[bytes]:
        return [read_file(file, "the serving certificate") for file in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if self._tune is not None:
            self._tune(context)
        try:
            context.load_cert_chain(*self._files, password=b"")  # without one, OpenSSL asks at the terminal
        except OSError as error:
            mismatch = getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            reason = "do not belong together" if mismatch else "are not a usable PEM certificate and unencrypted key"
            raise Error(f"{self._files[0]} and {self._files[1]} {reason}") from None
        return context

    def _reload(self) -> None:
        content = self._read()
        if content != self._content:
            self._current, self._content = self._load(), content
            log.info("serving the new certificate in %s", self._files[0])

    async def follow(self, every: float) -> NoReturn:
        """Takes up each new pair. While the files are missing, damaged or mismatched the last good one stays."""
        problems = LogOnce(log)
        while True:
            await asyncio.sleep(every)
            try:
                await threads.blocking(self._reload)
                problems.reset()
            except Error as error:
                problems.log(logging.WARNING, "keeping the current certificate: %s", error)
