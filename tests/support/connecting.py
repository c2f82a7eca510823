"""Kubeconfigs, certificates, and the gateways and proxies that stand between a client and the real API server."""

import asyncio
import base64
import contextlib
import ipaddress
import json
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from windvane._base.timeouts import Timeouts
from windvane._client.transport import Transport

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@contextlib.asynccontextmanager
async def closing(transport):
    try:
        yield transport
    finally:
        await transport.close()


def connect(connection, **timeouts):
    return closing(Transport(connection, timeouts=Timeouts(**timeouts)))


async def user_info(transport):
    return json.loads(await transport.request("POST", REVIEWS, body=b"{}"))["status"]["userInfo"]


async def user_of(transport):
    return (await user_info(transport))["username"]


async def whoami(connection):
    async with connect(connection) as transport:
        return await user_of(transport)


def b64(data):
    return base64.b64encode(data).decode()


def cluster_of(account, **settings):
    """A kubeconfig's cluster. Underscores in `settings` stand for dashes."""
    cluster = {"server": account.server, "certificate-authority-data": b64(account.ca)}
    return cluster | {name.replace("_", "-"): value for name, value in settings.items()}


def kubeconfig(cluster, user):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "here",
        "clusters": [{"name": "there", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
        "contexts": [{"name": "here", "context": {"cluster": "there", "user": "me"}}],
    }


def write_kubeconfig(folder, cluster, user):
    (folder / "config").write_text(json.dumps(kubeconfig(cluster, user)))
    return folder / "config"


def swap(link, data):
    """Replaces a file as the kubelet does, by pointing a symlink at a new one."""
    target = link.with_name(f"..{link.name}-{len(list(link.parent.iterdir()))}")
    target.write_bytes(data)
    link.with_name("..new").symlink_to(target)
    link.with_name("..new").replace(link)


class OldAuthority:
    """A CA with no key identifiers and no key usage, as older clusters have."""

    def __init__(self, name="old", parent=None):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.cert = (parent or self)._sign(self.name, self.key, x509.BasicConstraints(ca=True, path_length=None), 1)

    def serving(self, folder, name="127.0.0.1", *, days=1):
        key = ec.generate_private_key(ec.SECP256R1())
        alternative = x509.IPAddress(ipaddress.ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
        subject = x509.Name.from_rfc4514_string("CN=server")
        cert = self._sign(subject, key, x509.SubjectAlternativeName([alternative]), days)
        (folder / "serving.pem").write_bytes(cert + key_pem(key))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "serving.pem")
        return context

    def _sign(self, name, key, extension, days):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self.name, name, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
        )
        cert = builder.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        return cert.public_bytes(serialization.Encoding.PEM)


def key_pem(key, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


@contextlib.asynccontextmanager
async def listening(handle, *, tls=None, port=0):
    """Serves `handle(reader, writer)` on loopback, and gives the port."""
    writers, tasks = [], []

    async def serve(reader, writer):
        writers.append(writer)
        tasks.append(asyncio.current_task())
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            await handle(reader, writer)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", port, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for writer in writers:
            writer.transport.abort()
        await asyncio.sleep(0)


async def splice(reader, writer, port, *, tls=None, first=b"", edit=lambda data: data):
    """Joins a client to a port on loopback until either side closes."""
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    far_writer.write(first)

    async def copy(source, sink, change):
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(change(data))
        sink.close()

    try:
        await asyncio.gather(copy(reader, far_writer, edit), copy(far_reader, writer, lambda data: data))
    finally:
        far_writer.transport.abort()


def port_of(account):
    return int(account.server.rpartition(":")[2])


def gateway(plane, *, tls=None, port=0, edit=lambda data: data):
    """The API server behind another certificate, or behind none. `edit` sees and may change what clients send."""
    upstream = ssl.create_default_context(cadata=plane.admin.ca.decode())
    return listening(lambda r, w: splice(r, w, port_of(plane.admin), tls=upstream, edit=edit), tls=tls, port=port)


def http_proxy(port, seen, *, tls=None, login=None):
    """Leads to `port` on loopback, whatever it is asked for, and notes the request lines in `seen`."""

    async def handle(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        seen.append(head.decode().partition(" HTTP/")[0])
        if login and f"Proxy-Authorization: Basic {b64(login)}\r\n".encode() not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        elif head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await splice(reader, writer, port)
        else:
            await splice(reader, writer, port, first=head)

    return listening(handle, tls=tls)


def socks_proxy(port, seen, *, login=None):
    async def handle(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\x05\x02" if login else b"\x05\x00")
        if login:
            await reader.readexactly(1)
            if await counted() + b":" + await counted() != login:
                writer.write(b"\x01\x01")
                return
            writer.write(b"\x01\x00")
        form = (await reader.readexactly(4))[3]
        host = (await counted()).decode() if form == 3 else ipaddress.ip_address(await reader.readexactly(4))
        seen.append(f"CONNECT {host}:{int.from_bytes(await reader.readexactly(2))}")
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await splice(reader, writer, port)

    return listening(handle)
