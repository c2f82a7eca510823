"""Reaching etcd: TLS, authentication, several members, and the fence."""

import asyncio
import os
import shutil
import ssl
import sys
from contextlib import asynccontextmanager

import dns.asyncresolver
import dns.message
import dns.rrset
import grpc
import pytest
from aetcd import rpc

import windvane as wv
from tests.operators.calico.support import R, Store
from windvane import pki, testing
from windvane.operators.calico import wire
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Change, EtcdError, Unavailable

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("etcd-tls")

    async def issue():
        ours, theirs = await pki.Authority.generate("ours"), await pki.Authority.generate("theirs")
        (folder / "ca.crt").write_bytes(ours.cert)
        (folder / "other-ca.crt").write_bytes(theirs.cert)
        pairs = {"server": await ours.issue(["localhost"], usage="server")}
        for name, authority in {"root": ours, "calico": ours, "nobody": ours, "stranger": theirs}.items():
            pairs[name] = await authority.issue([name], usage="client", common_name=name)
        for name, pair in pairs.items():
            (folder / f"{name}.crt").write_bytes(pair.cert)
            (folder / f"{name}.key").write_bytes(pair.key)

    asyncio.run(issue())
    return folder


@pytest.fixture(scope="module")
def secured(files):
    """An etcd that wants a client certificate, where the user `calico` has only some of /calico/."""
    flags = [f"--cert-file={files}/server.crt", f"--key-file={files}/server.key", f"--trusted-ca-file={files}/ca.crt"]
    flags += ["--client-cert-auth", "--bcrypt-cost=4", "--auth-token-ttl=2", "--enable-grpc-gateway=false"]
    credentials = grpc.ssl_channel_credentials(*((files / n).read_bytes() for n in ("ca.crt", "root.key", "root.crt")))
    with testing.Etcd(flags=flags) as etcd, Store(etcd, credentials) as store:
        for name in ("root", "calico"):
            store.auth.RoleAdd(rpc.AuthRoleAddRequest(name=name), **store.call)
            store.auth.UserAdd(rpc.AuthUserAddRequest(name=name, password=PASSWORD), **store.call)
            store.auth.UserGrantRole(rpc.AuthUserGrantRoleRequest(user=name, role=name), **store.call)
        allowed = rpc.Permission(permType=rpc.Permission.READWRITE, key=b"/calico/", range_end=f"{R}/tiers".encode())
        store.auth.RoleGrantPermission(rpc.AuthRoleGrantPermissionRequest(name="calico", perm=allowed), **store.call)
        store.auth.AuthEnable(rpc.AuthEnableRequest(), **store.call)
        yield store


def as_user(files, name):
    return {"ca_file": f"{files}/ca.crt", "cert_file": f"{files}/{name}.crt", "key_file": f"{files}/{name}.key"}


@asynccontextmanager
async def connect(endpoints, fence=None, **access):
    etcd = Etcd(Access(endpoints=parse_endpoints(endpoints), **access), fence)
    await etcd.open()
    try:
        yield etcd
    finally:
        await etcd.close()


async def reads(etcd):
    try:
        return await etcd.revision("/calico/")
    except Unavailable:
        return None


@pytest.mark.parametrize("by", ["certificate", "password"])
async def test_a_restricted_user_runs_the_controllers_and_is_told_once_what_it_lacks(
    plane, calico, secured, files, caplog, by
):
    variables = {
        "CALICO_ETCD_ENDPOINTS": f"localhost:{secured.etcd.port}",
        "ETCD_CA_CERT_FILE": f"{files}/ca.crt",
        "ETCD_CERT_FILE": f"{files}/{'calico' if by == 'certificate' else 'nobody'}.crt",
        "ETCD_KEY_FILE": f"{files}/{'calico' if by == 'certificate' else 'nobody'}.key",
        "ETCD_USERNAME": "calico",
        "ETCD_PASSWORD": PASSWORD if by == "password" else "",
    }
    caplog.set_level("DEBUG")
    async with calico("profile", COMPACTION_PERIOD="10ms", **variables):
        await testing.until(lambda: "COMPACTION_PERIOD=0" in caplog.text)
        key = f"{R}/profiles/kns.{await plane.namespace()}"
        for _ in range(2):
            await secured.has(key)
            secured.delete(key)
    told = "\n".join(each.getMessage() for each in caplog.records if each.levelname != "DEBUG")
    assert told.count("COMPACTION_PERIOD=0") == told.count("tiers/default") == 1
    assert PASSWORD not in caplog.text


async def test_a_key_of_another_certificate_is_refused_at_start(files):
    with pytest.raises(wv.Error, match=r"ETCD_KEY_FILE.*nobody\.key"):
        async with connect("localhost:1", **as_user(files, "calico") | {"key_file": f"{files}/nobody.key"}):
            pytest.fail("it was accepted")


async def test_a_refused_token_is_replaced(secured, files):
    endpoint = f"https://localhost:{secured.etcd.port}"
    async with connect(endpoint, username="calico", password=PASSWORD, **as_user(files, "nobody")) as etcd:
        await etcd.get("/calico/a")
        # Setting a password ends the user's tokens, as their expiry does.
        change = rpc.AuthUserChangePasswordRequest(name="calico", password=PASSWORD)
        secured.auth.UserChangePassword(change, **secured.call)
        assert await etcd.update("/calico/a", lambda _: b"1")


async def test_a_token_that_etcd_has_expired_is_replaced(secured, files, monkeypatch):
    authenticate, tokens = wire.Wire.authenticate, []

    async def recorded(self, *arguments):
        await authenticate(self, *arguments)
        tokens.append(self.token)

    monkeypatch.setattr(wire.Wire, "authenticate", recorded)
    endpoint = f"https://localhost:{secured.etcd.port}"
    async with connect(endpoint, username="calico", password=PASSWORD, **as_user(files, "nobody")) as etcd:
        await etcd.get("/calico/expiry")
        # Each use renews a token, so the only way to see it expire is to leave it alone.
        for pause in (4, 8, 16):
            await asyncio.sleep(pause)
            assert await etcd.update("/calico/expiry", lambda old: (old or b"") + b"1")
            if len(tokens) > 1:
                break
    assert len(set(tokens)) > 1


async def test_a_wrong_password_is_named_but_not_shown(secured, files):
    endpoint = f"https://localhost:{secured.etcd.port}"
    async with connect(endpoint, username="calico", password="hunter2", **as_user(files, "calico")) as etcd:
        with pytest.raises(EtcdError, match=r"sign in as 'calico'.*authentication failed") as raised:
            await etcd.get("/calico/a")
    assert "hunter2" not in str(raised.value)


async def test_a_password_is_harmless_where_authentication_is_off(store):
    async with connect(store.etcd.address, username="calico", password=PASSWORD) as etcd:
        assert await etcd.update("/a", lambda _: b"1")


@pytest.mark.parametrize(("host", "ca"), [("127.0.0.1", "ca.crt"), ("localhost", "other-ca.crt"), ("localhost", "")])
async def test_the_server_is_verified_by_authority_and_by_name(secured, files, host, ca):
    access = as_user(files, "calico") | {"ca_file": ca and f"{files}/{ca}"}
    async with connect(f"https://{host}:{secured.etcd.port}", **access) as etcd:
        with pytest.raises(Unavailable, match=r"(?i)verif|peer name"):
            await etcd.get("/calico/a")


async def test_without_a_ca_file_the_system_roots_are_trusted(secured, files, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", f"{files}/ca.crt")
    async with connect(f"https://localhost:{secured.etcd.port}", **as_user(files, "calico") | {"ca_file": ""}) as etcd:
        assert await reads(etcd)


async def test_tls_files_are_read_again_for_each_connection(secured, files, tmp_path):
    def install(name):
        for suffix in ("crt", "key"):
            shutil.copy(files / f"{name}.{suffix}", tmp_path / f"now.{suffix}")

    install("stranger")
    access = as_user(tmp_path, "now") | {"ca_file": f"{files}/ca.crt"}
    async with connect(f"localhost:{secured.etcd.port}", **access) as etcd:
        assert not await reads(etcd)
        install("calico")
        await testing.until(lambda: reads(etcd))


async def test_members_that_are_down_or_silent_are_passed_over(store, monkeypatch):
    monkeypatch.setattr(wire, "DEADLINE", 1)
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1") as silent:
        port = silent.sockets[0].getsockname()[1]
        async with connect(f"127.0.0.1:{testing.free_port()}, 127.0.0.1:{port}, {store.etcd.url}") as etcd:
            assert await testing.until(lambda: reads(etcd)) == store.revision
        assert held
        for writer in held:
            writer.close()


async def test_no_kind_of_write_passes_a_closed_fence(store):
    async def closed(description, leader_only):
        raise wv.Error("not the leader")

    revision = store.put("/a", 1)
    async with connect(store.etcd.url, closed) as etcd:
        for write in (
            lambda: etcd.commit([Change("/b", b"1", 0)]),
            lambda: etcd.update("/a", lambda _: None),
            lambda: etcd.swap("/b", 0, b"1"),
            lambda: etcd.compact(revision),
        ):
            with pytest.raises(wv.Error, match="not the leader"):
                await write()
    assert store.range("/a", revision=revision - 1).header.revision == revision


async def test_a_write_is_fenced_again_for_each_member_that_it_tries(store):
    passes = []

    async def fence(description, leader_only):
        assert (description, leader_only) == ("put /a in etcd", True)
        passes.append(store.raw("/a"))

    async with connect(f"127.0.0.1:{testing.free_port()},{store.etcd.url}", fence) as etcd:
        assert await etcd.commit([Change("/a", b"1", 0)])
        assert not await etcd.commit([Change("/a", b"2", 0)])
    assert passes == [None, None, b"1"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (grpc.StatusCode.FAILED_PRECONDITION, "etcdserver: rpc not supported for learner"),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, "etcdserver: too many requests"),
    ],
)
async def test_a_learner_or_a_member_with_a_backlog_is_passed_over(store, code, words):
    async def refuse(request, context):
        """Answers as the source of etcd 3.6 says."""
        await context.abort(code, words)

    methods = {"Txn": grpc.unary_unary_rpc_method_handler(refuse)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("etcdserverpb.KV", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        async with connect(f"127.0.0.1:{port},{store.etcd.url}") as etcd:
            assert await etcd.revision("/") == store.revision
    finally:
        await server.stop(None)


async def test_members_are_found_in_srv_records(store, monkeypatch):
    class NameServer(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            query = dns.message.from_wire(data)
            answer, name = dns.message.make_response(query), query.question[0].name
            if str(name) == "_etcd-client._tcp.example.test.":
                answer.answer.append(dns.rrset.from_text(name, 1, "IN", "SRV", f"0 0 {store.etcd.port} localhost."))
            transport.sendto(answer.to_wire(), sender)

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(NameServer, ("127.0.0.1", 0))
    resolver = dns.asyncresolver.Resolver(configure=False)
    resolver.port, resolver.nameservers = transport.get_extra_info("sockname")[1], ["127.0.0.1"]
    monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
    etcd = Etcd(Access(endpoints=(), domain="example.test"))
    try:
        await etcd.open()
        await etcd.discover()
        assert await etcd.revision("/") == store.revision
        with pytest.raises(Unavailable, match=r"ETCD_DISCOVERY_SRV: other\.test has no SRV record"):
            await Etcd(Access(endpoints=(), domain="other.test")).discover()
    finally:
        await etcd.close()
        transport.close()


# gRPC reads its cipher suites once, so each choice needs a process.
CONNECT = """
import asyncio, os
from windvane._flags.parse import parse
from windvane.operators.calico.etcd import Etcd, Unavailable
from windvane.operators.calico.options import Options
async def main():
    etcd = Etcd(parse(Options, [], os.environ, dialect="go", program="calico")[0].access)
    await etcd.open()
    try:
        await etcd.get("/")
    except Unavailable as error:
        print(error)
asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "agreed"),
    [
        ({"TLS_MIN_VERSION": "1.3"}, ["TLSv1.3"]),
        (
            {"TLS_CIPHER_SUITES": "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"},
            ["ECDHE-RSA-CHACHA20-POLY1305", "TLSv1.3"],
        ),
    ],
)
async def test_the_lowest_tls_version_and_the_cipher_suites_are_enforced(files, variables, agreed):
    seen, servers = [], []

    def note(_, writer):
        name, version, _ = writer.get_extra_info("cipher")
        seen.append(version if version == "TLSv1.3" else name)
        writer.close()

    for highest in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(files / "server.crt", files / "server.key")
        context.set_alpn_protocols(["h2"])
        context.maximum_version = highest
        servers.append(await asyncio.start_server(note, "127.0.0.1", ssl=context))
    endpoints = ",".join(f"https://localhost:{each.sockets[0].getsockname()[1]}" for each in servers)
    env = os.environ | variables | {"ETCD_ENDPOINTS": endpoints, "ETCD_CA_CERT_FILE": f"{files}/ca.crt"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CONNECT, env=env, stdout=asyncio.subprocess.PIPE
    )
    said, _ = await process.communicate()
    for each in servers:
        each.close()
    assert [*dict.fromkeys(seen)] == agreed, said
