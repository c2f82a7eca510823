"""The URLs of servers and proxies, checked once and taken apart."""

import re
from urllib.parse import quote, unquote_to_bytes, urlsplit

from windvane._base.address import show
from windvane._base.confidential import Confidential
from windvane._base.errors import Error

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]+(%[\w.-]+)?", re.ASCII)


class Endpoint(Confidential, frozen=True):
    """Where a server or a proxy listens."""

    scheme: str
    host: str
    """ASCII, and without brackets."""
    port: int
    path: str = ""
    """Percent-encoded, with no slash at its end."""
    login: tuple[str, str] | None = None

    @property
    def socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def address(self) -> str:
        return show((self.host, self.port))

    @property
    def authority(self) -> str:
        """The address without its scheme's usual port, as a Host header has it."""
        return self.address.removesuffix(f":{_PORTS[self.scheme]}")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def url(self) -> str:
        return self.origin + self.path


def parse_server(text: str, *, tls: bool = True, what: str = "the server") -> Endpoint:
    """Reads a URL or a bare `host:port`, for which `tls` picks the scheme."""
    return _parse(text, "https" if tls else "http", ("https", "http"), what)


def parse_proxy(text: str, what: str = "the proxy") -> Endpoint:
    return _parse(text, "http", ("http", "https", "socks5", "socks5h"), what)


def _unquote(text: str) -> str:
    return unquote_to_bytes(text).decode()


def _parse(text: str, default: str, schemes: tuple[str, ...], what: str) -> Endpoint:
    text = text.strip()
    shown = "" if "@" in text else f" {text[:200]!r}"  # what precedes an @ may be a password
    try:
        url = urlsplit(text if "://" in text else f"{default}://{text}")
        host = (url.hostname or "").replace("%25", "%").encode("idna").decode()
        port, path = url.port, quote(url.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        login = None if url.username is None else (_unquote(url.username), _unquote(url.password or ""))
    except ValueError:
        raise Error(f"{what}{shown} is not a URL or a host:port pair") from None
    if url.scheme not in schemes:
        raise Error(f"{what}{shown} must use one of the schemes {', '.join(schemes)}")
    if not _HOST.fullmatch(host) or len(host) > 254:
        raise Error(f"{what}{shown} has no valid host")
    if login and url.scheme.startswith("socks") and max(len(part.encode()) for part in login) > 255:
        raise Error(f"{what} has a name or password longer than the 255 bytes that SOCKS5 allows")
    return Endpoint(url.scheme, host, _PORTS[url.scheme] if port is None else port, path, login)
