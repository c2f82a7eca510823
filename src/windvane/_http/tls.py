"""TLS contexts for clients, built from bytes in memory."""

import errno
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from windvane._base.errors import Error
from windvane._base.pem import CERTIFICATE


def client_context(
    ca: bytes | None = None, cert: bytes | None = None, key: bytes | None = None, *, insecure: bool = False
) -> ssl.SSLContext:
    """A context that accepts the servers that a Go client accepts. Raises `Error` for unusable PEM."""
    # Not ssl.create_default_context: from Python 3.13 it sets VERIFY_X509_STRICT, which many private CAs predate.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate can be the trusted one
    context.hostname_checks_common_name = False
    context.set_alpn_protocols(["http/1.1"])
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is None:
        context.load_default_certs()
    else:
        _trust(context, ca)
    if cert is not None and key is not None:
        _present(context, cert, key)
    return context


def _trust(context: ssl.SSLContext, bundle: bytes) -> None:
    trusted = False
    for block in CERTIFICATE.finditer(bundle):
        try:
            context.load_verify_locations(cadata=block[0].decode())
        except ssl.SSLError:
            continue  # Go too passes over a damaged entry in a bundle
        trusted = True
    if not trusted:
        raise Error("the certificate authority holds no PEM certificate")


def _present(context: ssl.SSLContext, cert: bytes, key: bytes) -> None:
    def no_password() -> NoReturn:  # without it, OpenSSL would prompt on the terminal
        raise Error("the client key is encrypted, and there is nobody to ask for its password")

    try:
        with _in_memory(cert) as cert_path, _in_memory(key) as key_path:
            context.load_cert_chain(cert_path, key_path, no_password)
    except OSError as error:
        # OpenSSL tries to seek in the pipe, and the ssl module then reports that in place of the real reason.
        if isinstance(error, ssl.SSLError) or error.errno == errno.ESPIPE:
            raise Error("the client certificate and key are not usable PEM, or do not belong together") from None
        raise Error(f"cannot load the client certificate: {error.strerror}") from None


@contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """A path that reads as `data` once and is on no disk. The ssl module takes keys only by path."""
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb", buffering=0) as pipe:
            os.set_blocking(writer, False)
            if (pipe.write(data) or 0) < len(data):
                raise Error("the client certificate or key is larger than a pipe's buffer (64 KiB on Linux)")
        yield f"/proc/self/fd/{reader}" if Path("/proc/self/fd").is_dir() else f"/dev/fd/{reader}"
    finally:
        os.close(reader)
