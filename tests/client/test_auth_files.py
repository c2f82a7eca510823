import os
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.support.connecting import (
    OldAuthority,
    b64,
    cluster_of,
    connect,
    gateway,
    key_pem,
    swap,
    user_of,
    whoami,
    write_kubeconfig,
)
from windvane._base.errors import ApiError, Error, Unreachable
from windvane._config.connection import Connection
from windvane._http.tls import client_context


async def test_a_replaced_token_file_is_used_while_the_old_token_still_works(plane, tmp_path, caplog):
    account, file = await plane.service_account(await plane.namespace(), "robot"), tmp_path / "token"
    swap(file, plane.admin.token.encode() + b"\n")
    async with connect(Connection(account.server, ca=account.ca, token_file=file), reload=0) as transport:
        assert await user_of(transport) == "admin"
        swap(file, b" " + account.token.encode() + b"\r\n")
        assert await user_of(transport) == account.user
        file.unlink()
        assert [await user_of(transport), await user_of(transport)] == [account.user] * 2
    assert caplog.text.count("going on with the previous token") == 1


async def test_a_401_has_the_token_file_read_at_once(plane, tmp_path):
    file = tmp_path / "token"
    swap(file, b"revoked")
    async with (
        plane.relay() as relay,
        connect(Connection(relay.admin.server, ca=plane.admin.ca, token_file=file), reload=3600) as transport,
    ):
        with pytest.raises(ApiError) as caught:
            await user_of(transport)
        assert caught.value.code == 401 and len(relay.requests) == 1
        swap(file, plane.admin.token.encode())
        async with transport.stream("/api/v1/namespaces", query={"watch": "true", "resourceVersion": "0"}):
            assert [request.status for request in relay.requests] == [401, 401, 200]


async def test_the_old_certificate_stays_in_use_until_the_new_pair_matches(plane, tmp_path):
    cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    old, new = plane.certificate("old"), plane.certificate("new")
    swap(cert, old[0]), swap(key, old[1])
    connection = Connection(plane.admin.server, ca=plane.admin.ca, cert_file=cert, key_file=key)
    async with connect(connection, reload=0) as transport:
        assert await user_of(transport) == "old"
        swap(cert, new[0])
        assert await user_of(transport) == "old"
        swap(key, new[1])
        assert await user_of(transport) == "new"


async def test_a_replaced_ca_file_is_read_when_the_server_changes_its_certificate(plane, tmp_path):
    old, new, file = OldAuthority("old"), OldAuthority("new"), tmp_path / "ca.crt"
    swap(file, old.cert)
    tls = old.serving(tmp_path)
    async with gateway(plane, tls=tls) as port:
        connection = Connection(f"https://127.0.0.1:{port}", ca_file=file, token=plane.admin.token)
        async with connect(connection, reload=3600) as transport:
            async with transport.stream("/version", query={}) as batches:
                assert [lines async for lines in batches]
            new.serving(tmp_path)
            tls.load_cert_chain(tmp_path / "serving.pem")
            swap(file, new.cert)
            assert await user_of(transport) == "admin"


async def test_a_ca_without_key_identifiers_or_usage_is_trusted(plane, tmp_path):
    authority = OldAuthority()
    bundle = "# Société\n".encode() + OldAuthority("other").cert + authority.cert.replace(b"\n", b"\r\n")
    async with gateway(plane, tls=authority.serving(tmp_path)) as port:
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": b64(bundle)}
        file = write_kubeconfig(tmp_path, cluster, {"token": plane.admin.token})
        assert await whoami(Connection.load(file, env={})) == "admin"


async def test_an_intermediate_can_be_the_trusted_ca_and_the_name_can_be_overridden(plane, tmp_path):
    authority = OldAuthority("intermediate", OldAuthority())
    async with gateway(plane, tls=authority.serving(tmp_path, "api.example")) as port:
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": b64(authority.cert)}
        file = write_kubeconfig(tmp_path, cluster | {"tls-server-name": "api.example"}, {"token": plane.admin.token})
        assert await whoami(Connection.load(file, env={})) == "admin"


@pytest.mark.parametrize(
    ("trusted", "serving", "message"),
    [
        ("other", {}, "unable to get local issuer"),
        ("system", {}, "unable to get local issuer"),
        ("own", {"days": -1}, "expired"),
        ("own", {"name": "api.example"}, "mismatch"),
    ],
)
async def test_the_chain_the_dates_and_the_name_are_checked(plane, tmp_path, trusted, serving, message):
    authority = OldAuthority()
    ca = {"own": authority.cert, "other": OldAuthority("other").cert, "system": None}[trusted]
    async with gateway(plane, tls=authority.serving(tmp_path, **serving)) as port:
        with pytest.raises(Unreachable, match=f"certificate is not trusted.*{message}") as caught:
            await whoami(Connection(f"https://127.0.0.1:{port}", ca=ca, token=plane.admin.token))
    assert not caught.value.sent


def test_a_key_that_is_encrypted_or_somebody_elses_is_named(plane):
    cert, key = plane.certificate("ada")
    with pytest.raises(Error, match="encrypted"):
        client_context(plane.admin.ca, cert, key_pem(load_pem_private_key(key, None), b"password"))
    with pytest.raises(Error, match="do not belong"):
        client_context(plane.admin.ca, cert, plane.certificate("bob")[1])


WITHOUT_WRITING = """
import asyncio, resource, sys
from windvane._config.connection import Connection
from windvane._client.transport import Transport

resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # from here on, no byte can be written to any file

async def main():
    transport = Transport(Connection.load(sys.argv[1]))
    for _ in range(2):  # each stream is a new connection
        async with transport.stream("/api/v1/namespaces/default", query={}) as batches:
            print(len([lines async for lines in batches]))
    await transport.close()

asyncio.run(main())
"""


def test_an_inline_key_needs_no_writable_file(plane, tmp_path):
    cert, key = plane.certificate("ada", groups=["system:masters"])
    user = {"client-certificate-data": b64(cert), "client-key-data": b64(key)}
    command = [sys.executable, "-B", "-c", WITHOUT_WRITING, write_kubeconfig(tmp_path, cluster_of(plane.admin), user)]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": "/no/such"}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n1\n", "")
