"""The provider here is a stand-in. Its ID tokens are service account tokens, which the real API server accepts."""

import asyncio
import json
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from aiohttp import web

from tests.support.connecting import (
    OldAuthority,
    b64,
    cluster_of,
    connect,
    http_proxy,
    kubeconfig,
    socks_proxy,
    user_of,
    whoami,
)
from windvane._base.errors import Unreachable
from windvane._base.yaml import load_yaml
from windvane._config.connection import Connection


def jwt(expiry):
    return f"e30.{b64(json.dumps({'exp': expiry}).encode()).rstrip('=')}.c2ln"


class Provider:
    """Rotates the refresh token at each use."""

    def __init__(self, account, folder):
        self.account, self.file, self.authority = account, folder / "config", OldAuthority()
        self.url, self.refreshes, self.wants_form = "", 0, False
        self.discovered, self.tls = {}, self.authority.serving(folder)

    def present(self, name):
        self.authority.serving(self.file.parent, name)
        self.tls.load_cert_chain(self.file.with_name("serving.pem"))

    async def discovery(self, request):
        return web.json_response({"token_endpoint": f"{self.url}/token?tenant=a", **self.discovered})

    async def token(self, request):
        form = dict(parse_qsl(await request.text()))
        in_form = (form.get("client_id"), form.get("client_secret")) == ("kube", "s+cret")
        in_header = request.headers.get("Authorization") == "Basic " + b64(b"kube:s%2Bcret")
        if not (in_form if self.wants_form else in_header):
            return web.json_response({"error": "invalid_client"}, status=401)
        if (form["grant_type"], form["refresh_token"]) != ("refresh_token", f"refresh-{self.refreshes}"):
            return web.json_response({"error": "invalid_grant", "error_description": form["refresh_token"]}, status=400)
        self.refreshes += 1
        tokens = {"access_token": "x", "id_token": self.account.token, "refresh_token": f"refresh-{self.refreshes}"}
        return web.json_response(tokens)

    def connection(self, id_token, refresh_token="refresh-0"):
        config = {
            "idp-issuer-url": self.url + "/",
            "idp-certificate-authority-data": b64(self.authority.cert),
            "client-id": "kube",
            "client-secret": "s+cret",
            "refresh-token": refresh_token,
        } | ({"id-token": id_token} if id_token else {})
        user = {"auth-provider": {"name": "oidc", "config": config}}
        self.file.write_text("# mine\n" + yaml.safe_dump(kubeconfig(cluster_of(self.account), user)))
        self.file.chmod(0o640)
        return Connection.load(self.file, env={})

    @property
    def saved(self):
        config = yaml.safe_load(self.file.read_text())["users"][0]["user"]["auth-provider"]["config"]
        return config["id-token"], config["refresh-token"]


@pytest.fixture
async def provider(plane, tmp_path):
    provider = Provider(await plane.service_account("default", "oidc"), tmp_path)
    app = web.Application()
    app.router.add_get("/realm/.well-known/openid-configuration", provider.discovery)
    app.router.add_post("/realm/token", provider.token)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=provider.tls).start()
    provider.url = f"https://127.0.0.1:{runner.addresses[0][1]}/realm"
    yield provider
    await runner.cleanup()


async def test_a_good_token_is_used_as_it_is(provider):
    assert await whoami(provider.connection(provider.account.token)) == provider.account.user
    assert provider.refreshes == 0


@pytest.mark.parametrize("wants_form", [False, True])
async def test_an_expired_token_is_renewed_once_and_saved_in_place(provider, wants_form):
    provider.wants_form = wants_form
    async with connect(provider.connection(jwt(1))) as transport:
        assert set(await asyncio.gather(*(user_of(transport) for _ in range(5)))) == {provider.account.user}
    assert provider.refreshes == 1 and provider.saved == (provider.account.token, "refresh-1")
    assert provider.file.read_text().startswith("# mine\n") and provider.file.stat().st_mode & 0o777 == 0o640
    assert {path.name for path in provider.file.parent.iterdir()} == {"config", "serving.pem"}


@pytest.mark.parametrize("token", [None, jwt(2**40)], ids=["missing", "refused"])
async def test_a_missing_or_refused_token_is_renewed(provider, token):
    assert await whoami(provider.connection(token)) == provider.account.user
    assert provider.saved == (provider.account.token, "refresh-1")


@pytest.mark.parametrize(
    "spell",
    [
        lambda config: json.dumps(config, indent="\t").encode(),
        lambda config: yaml.safe_dump(config).encode("utf-16"),
        lambda config: ("---\n" + yaml.safe_dump(config)).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda config: yaml.safe_dump(config, default_flow_style=True).encode(),
    ],
    ids=["json", "utf-16", "bom and crlf", "flow"],
)
async def test_saving_changes_only_the_tokens_however_the_file_is_spelt(provider, spell):
    provider.connection(None)
    config = yaml.safe_load(provider.file.read_text()) | {"extensions": [{"name": "no", "extension": None}]}
    provider.file.write_bytes(spell(config))
    await whoami(Connection.load(provider.file, env={}))
    tokens = {"id-token": provider.account.token, "refresh-token": "refresh-1"}
    config["users"][0]["user"]["auth-provider"]["config"] |= tokens
    assert load_yaml(provider.file.read_bytes(), "it") == [config]


@pytest.mark.parametrize(("scheme", "proxy"), [("http", http_proxy), ("socks5", socks_proxy)])
async def test_the_provider_is_reached_through_the_environments_proxy(provider, monkeypatch, scheme, proxy):
    port, seen = urlsplit(provider.url).port, []
    provider.url = provider.url.replace("127.0.0.1", "idp.invalid")
    provider.present("idp.invalid")
    async with proxy(port, seen, login=b"me:p@ss") as proxy_port:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:p%40ss@127.0.0.1:{proxy_port}")
        monkeypatch.setenv("NO_PROXY", "other.invalid")
        assert await whoami(provider.connection(jwt(1))) == provider.account.user
    assert seen == [f"CONNECT idp.invalid:{port}"] * 2


@pytest.mark.parametrize(
    ("discovered", "said"),
    [
        ({"token_endpoint": "http://127.0.0.1:9/token"}, "which is not https"),
        ({"padding": "x" * (1 << 20)}, "larger than the limit of 1 MiB"),
    ],
    ids=["plain http", "large"],
)
async def test_a_bad_discovery_document_is_refused_by_name(provider, discovered, said):
    provider.discovered = discovered
    with pytest.raises(Unreachable, match=said):
        await whoami(provider.connection(jwt(1)))


async def test_a_provider_that_is_not_trusted_is_refused_by_name(provider):
    provider.authority = OldAuthority("other")
    with pytest.raises(Unreachable, match="certificate is not trusted"):
        await whoami(provider.connection(jwt(1)))


async def test_tokens_that_another_program_saved_are_taken_up(provider):
    connection = provider.connection(jwt(1))
    provider.refreshes = 5
    provider.connection(jwt(2), "refresh-5")
    assert await whoami(connection) == provider.account.user
    assert provider.saved[1] == "refresh-6"


async def test_a_kubeconfig_that_cannot_be_written_costs_only_a_warning(provider, caplog):
    connection = provider.connection(jwt(1))
    provider.file.with_name("config.lock").touch()
    assert await whoami(connection) == provider.account.user
    assert provider.saved == (jwt(1), "refresh-0") and provider.file.with_name("config.lock").exists()
    assert "cannot save the renewed OIDC tokens" in caplog.text and "refresh-1" not in caplog.text


async def test_a_refusal_gives_the_providers_reason_without_the_token(provider):
    provider.wants_form = True
    with pytest.raises(Unreachable, match=r"user 'me': the provider answered 400 invalid_grant \(redacted\)"):
        await whoami(provider.connection(jwt(1), "used-up"))
    with pytest.raises(Unreachable, match="no refresh-token; sign in again"):
        await whoami(provider.connection(jwt(1), ""))
