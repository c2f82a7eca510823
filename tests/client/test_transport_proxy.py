import asyncio
import contextlib
import dataclasses

import pytest

from tests.support.connecting import (
    OldAuthority,
    b64,
    cluster_of,
    connect,
    gateway,
    http_proxy,
    listening,
    port_of,
    socks_proxy,
    splice,
    whoami,
    write_kubeconfig,
)
from windvane._base.errors import Error, Unreachable
from windvane._config.connection import Connection
from windvane._http.endpoint import parse_server
from windvane._http.proxy import proxy_from_env


@contextlib.asynccontextmanager
async def through(plane, folder, scheme, *, wanted=None, given="", host="localhost"):
    """A connection whose server is a closed port, and which only the proxy leads to the real one."""
    seen, authority, port = [], OldAuthority(), port_of(plane.admin)
    tls = authority.serving(folder) if scheme == "https" else None
    proxy = (
        socks_proxy(port, seen, login=wanted) if scheme == "socks5" else http_proxy(port, seen, tls=tls, login=wanted)
    )
    async with proxy as proxy_port:
        cluster = cluster_of(
            plane.admin,
            server=f"https://{host}:9",
            proxy_url=f"{scheme}://{given}127.0.0.1:{proxy_port}",
            certificate_authority_data=b64(plane.admin.ca + authority.cert),
        )
        yield Connection.load(write_kubeconfig(folder, cluster, {"token": plane.admin.token}), env={}), seen


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize(
    ("host", "wanted", "given"), [("localhost", None, ""), ("127.0.0.1", b"me:p@ss", "me:p%40ss@")]
)
async def test_requests_go_through_the_proxy_url(plane, tmp_path, scheme, host, wanted, given):
    async with through(plane, tmp_path, scheme, wanted=wanted, given=given, host=host) as (connection, seen):
        assert await whoami(connection) == "admin"
    assert seen == [f"CONNECT {host}:9"]


@pytest.mark.parametrize(("scheme", "message"), [("http", "answered 407"), ("socks5", "authentication failure")])
async def test_a_proxys_refusal_is_named_without_the_password(plane, tmp_path, scheme, message):
    async with through(plane, tmp_path, scheme, wanted=b"me:right", given="me:hunter2@") as (connection, _):
        with pytest.raises(Unreachable, match=f"through the proxy {scheme}://127.0.0.1.*{message}") as caught:
            await whoami(connection)
    assert not caught.value.sent and "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize(("wanted", "given"), [("mé:pä€", "m%C3%A9:pä€@"), ("me:", "me@")])
async def test_a_proxys_password_may_be_any_text_or_none(plane, tmp_path, scheme, wanted, given):
    async with through(plane, tmp_path, scheme, wanted=wanted.encode(), given=given) as (connection, _):
        assert await whoami(connection) == "admin"


@pytest.mark.parametrize("status", [200, 201, 204])
@pytest.mark.parametrize("rest", [b"Proxy-Agent: a\r\n\r\n", b"Content-Length: 0\r\n\r\n"])
async def test_a_proxy_may_answer_in_pieces_and_with_any_success(plane, status, rest):
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 %d OK\r\n" % status)
        for _ in range(10):
            await asyncio.sleep(0)
        writer.write(rest)
        await splice(reader, writer, port_of(plane.admin))

    async with listening(handle) as port:
        assert await whoami(dataclasses.replace(plane.connection, proxy=f"127.0.0.1:{port}")) == "admin"


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_the_servers_certificate_is_checked_inside_a_tunnel(plane, tmp_path, scheme):
    async with through(plane, tmp_path, scheme, host="other.invalid") as (connection, _):
        with pytest.raises(Unreachable, match="certificate is not trusted"):
            await whoami(connection)


async def test_plain_http_is_forwarded_and_not_tunnelled(plane):
    seen = []
    async with (
        gateway(plane) as server,
        http_proxy(server, seen, login=b"a:b") as port,
        connect(Connection("http://localhost:9", proxy=f"a:b@127.0.0.1:{port}")) as transport,
    ):
        assert b"gitVersion" in await transport.request("GET", "/version")
    assert seen == ["GET http://localhost:9/version"]


async def test_the_environment_names_the_proxy(plane, monkeypatch):
    seen, admin = [], plane.admin
    async with http_proxy(port_of(admin), seen) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "other.invalid")
        connection = Connection("https://api.invalid", ca=admin.ca, token=admin.token, server_name="localhost")
        assert await whoami(connection) == "admin"
    assert seen == ["CONNECT api.invalid:443"]


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("10.96.0.1", "", True),
        ("10.96.0.1", "a.com, 10.96.0.0/12", False),
        ("10.96.0.1", "10.100.3.4/12", False),
        ("10.96.0.1", "10.0.0.0/12,fd00::/8,10.96.0.0/99", True),
        ("10.96.0.1", "10.96.0.1", False),
        ("10.96.0.1", "0.1", True),
        ("10.96.0.1", "10.96.0.1:443", False),
        ("10.96.0.1", "10.96.0.1:6443", True),
        ("[fd00::1]", "fd00::/8", False),
        ("[fd00::1]", "FD00:0::1", False),
        ("[fd00::1]:6443", "[fd00::1]:6443", False),
        ("api.a.com", "*", False),
        ("api.a.com", "A.com", False),
        ("api.a.com", ".a.com", False),
        ("api.a.com", "*.a.com", False),
        ("api.a.com", "a.com:80", True),
        ("a.com", "a.com", False),
        ("a.com", ".a.com", True),
        ("aa.com", "a.com,,", True),
        ("localhost", "", False),
        ("127.0.0.2", "", False),
        ("[::1]", "", False),
    ],
)
def test_no_proxy_means_what_it_means_in_go(server, no_proxy, proxied):
    proxy = proxy_from_env(parse_server(server), {"https_proxy": "p:1", "no_proxy": no_proxy})
    assert (proxy is not None) == proxied


def test_each_scheme_has_its_own_variable_and_upper_case_wins():
    secure, plain = parse_server("https://a"), parse_server("http://a")
    assert proxy_from_env(secure, {"HTTP_PROXY": "p", "ALL_PROXY": "p"}) is None
    assert proxy_from_env(plain, {"HTTP_PROXY": "p", "HTTPS_PROXY": "q"}).url == "http://p"
    assert proxy_from_env(secure, {"HTTPS_PROXY": "socks5://p", "https_proxy": "q"}).address == "p:1080"
    with pytest.raises(Error, match="HTTPS_PROXY 'p:x' is not a URL"):
        proxy_from_env(secure, {"HTTPS_PROXY": "p:x"})
