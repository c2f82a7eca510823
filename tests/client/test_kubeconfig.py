import codecs
import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.connecting import (
    b64,
    cluster_of,
    connect,
    gateway,
    kubeconfig,
    port_of,
    user_info,
    whoami,
    write_kubeconfig,
)
from windvane._base.errors import Error
from windvane._base.files import MAX_FILE
from windvane._client.transport import Transport
from windvane._config import loading
from windvane._config.connection import Connection

SOMEWHERE = {"server": "https://127.0.0.1:9"}
V1 = "client.authentication.k8s.io/v1"


def load(folder, cluster, user):
    return Connection.load(write_kubeconfig(folder, cluster, user), env={})


async def test_inline_certificates_identify_the_user(plane, tmp_path):
    cert, key = plane.certificate("ada")
    user = {"client-certificate-data": b64(cert), "client-key-data": b64(key)}
    assert await whoami(load(tmp_path, cluster_of(plane.admin), user)) == "ada"


async def test_merged_files_keep_their_own_relative_paths_and_the_first_definition_wins(plane, tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir(), second.mkdir()
    cert, key = plane.certificate("ada")
    (first / "me.crt").write_bytes(cert), (first / "me.key").write_bytes(key)
    (second / "ca.crt").write_bytes(plane.admin.ca)
    users = [{"name": "me", "user": {"client-certificate": "me.crt", "client-key": "./me.key"}}]
    (first / "config").write_text(json.dumps({"current-context": "here", "users": users}))
    other = kubeconfig({"server": plane.admin.server, "certificate-authority": "ca.crt"}, {"as": "nobody"})
    (second / "config").write_text(json.dumps(other | {"current-context": "elsewhere"}))
    monkeypatch.chdir(tmp_path)
    listed = os.pathsep.join(["missing", "first/config", "", "second/config", "first/config"])
    connection = Connection.load(env={"KUBECONFIG": listed})
    monkeypatch.chdir(first)
    assert await whoami(connection) == "ada"


async def test_a_token_file_beats_a_token_which_stands_in_when_the_file_is_missing(plane, tmp_path):
    account = await plane.service_account(await plane.namespace(), "robot")
    user = {"token": plane.admin.token, "tokenFile": "token"}
    assert await whoami(load(tmp_path, cluster_of(account), user)) == "admin"
    (tmp_path / "token").write_text(account.token + "\n")
    assert await whoami(load(tmp_path, cluster_of(account), user)) == account.user


async def test_impersonation_carries_name_uid_groups_and_extras(plane, tmp_path):
    extra = {"example.com/a b%": ["x", "y"]}
    user = {"token": plane.admin.token, "as": "zoë", "as-uid": "7", "as-groups": ["a", "b,c"], "as-user-extra": extra}
    async with connect(load(tmp_path, cluster_of(plane.admin), user)) as transport:
        info = await user_info(transport)
    assert info == {"username": "zoë", "uid": "7", "groups": ["a", "b,c", "system:authenticated"], "extra": extra}


async def test_a_name_and_password_go_out_as_basic_authentication(plane, tmp_path):
    async with plane.relay() as relay:
        user = {"username": "ada", "password": "p:ß"}
        async with connect(load(tmp_path, cluster_of(relay.admin), user)) as transport:
            await transport.request("GET", "/version")
        assert relay.requests[-1].headers["authorization"] == "Basic " + b64("ada:p:ß".encode())


async def test_a_path_prefix_is_kept_and_no_credentials_go_over_plain_http(plane, tmp_path):
    sent = []

    def strip_prefix(data):
        sent.append(data)
        return data.replace(b" /k8s/c-1/", b" /")

    async with gateway(plane, edit=strip_prefix) as port:
        connection = load(tmp_path, {"server": f"http://127.0.0.1:{port}/k8s/c-1/"}, {"token": plane.admin.token})
        async with connect(connection) as transport:
            assert b"gitVersion" in await transport.request("GET", "/version")
    assert sent[0].startswith(b"GET /k8s/c-1/version ") and b"Authorization" not in sent[0]


async def test_a_server_with_no_scheme_is_https_if_anything_about_tls_is_set(plane, tmp_path):
    address, user = f"localhost:{port_of(plane.admin)}", {"token": plane.admin.token}
    assert await whoami(load(tmp_path, cluster_of(plane.admin, server=address), user)) == "admin"
    assert await whoami(load(tmp_path, {"server": address, "insecure-skip-tls-verify": True}, user)) == "admin"
    assert load(tmp_path, {"server": address}, user).server == f"http://{address}"


@pytest.mark.parametrize("disabled", [False, True])
async def test_compression_is_asked_for_unless_disabled(plane, tmp_path, disabled):
    async with plane.relay() as relay:
        cluster = cluster_of(relay.admin, disable_compression=disabled)
        async with connect(load(tmp_path, cluster, {"token": plane.admin.token})) as transport:
            await transport.request("GET", "/api")
        assert relay.requests[-1].headers.get("accept-encoding") == (None if disabled else "gzip")


BY_HAND = """\
# für die Arbeit
---
apiVersion: v1
kind: Config
preferences: {{}}
current-context: "here"   # the usual one
x-common: &common
  certificate-authority-data: |
    {ca_head}
    {ca_tail}
clusters:
- name: there
  cluster:
    <<: *common
    server: {server}/
    insecure-skip-tls-verify: no
    extensions:
    - name: cluster_info
      extension: {{last-update: 2024-01-01, provider: null}}
users:
- name: me
  user:
    token: {token}
    exec: null
contexts:
- name: here
  context: {{cluster: there, user: me, namespace: work}}
"""


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: (text + "---\nsomething: else\n").encode(),
    ],
    ids=["plain", "crlf", "bom", "utf-16", "second document"],
)
async def test_a_file_reads_the_same_however_it_was_saved(plane, tmp_path, save):
    ca, admin = b64(plane.admin.ca), plane.admin
    text = BY_HAND.format(ca_head=ca[:76], ca_tail=ca[76:], server=admin.server, token=admin.token)
    (tmp_path / "config").write_bytes(save(text))
    connection = Connection.load(tmp_path / "config", env={})
    assert connection == Connection(admin.server, ca=admin.ca, token=admin.token, namespace="work")
    assert await whoami(connection) == "admin"


def test_the_context_can_be_chosen_and_an_unknown_one_lists_the_others(tmp_path):
    config = kubeconfig(SOMEWHERE, {})
    config["contexts"].append({"name": "other", "context": {"cluster": "there", "namespace": "far"}})
    (tmp_path / "config").write_bytes(codecs.BOM_UTF8 + json.dumps(config, indent="\t").encode())
    assert Connection.load(tmp_path / "config", env={}).namespace == "default"
    assert Connection.load(tmp_path / "config", context="other", env={}).namespace == "far"
    with pytest.raises(Error, match=r"no context 'typo' \(contexts: here, other\)"):
        Connection.load(tmp_path / "config", context="typo", env={})


@pytest.fixture
def pod(tmp_path, monkeypatch):
    """A service account's folder, and the environment of its pod."""
    folder = tmp_path / "serviceaccount"
    folder.mkdir()
    (folder / "token").write_text("pod\n"), (folder / "namespace").write_text("home\n")
    monkeypatch.setattr(loading, "SERVICE_ACCOUNT", folder)
    return folder, {"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": "6443", "HOME": str(tmp_path)}


async def test_a_pod_connects_as_its_service_account(plane, pod):
    folder, env = pod
    account = await plane.service_account(await plane.namespace(), "robot")
    (folder / "token").write_text(account.token + "\n"), (folder / "ca.crt").write_bytes(account.ca)
    env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(port_of(account))}
    assert await whoami(Connection.load(env=env)) == account.user


def test_the_search_goes_from_argument_to_variable_to_pod_to_home(tmp_path, pod):
    def at(name, port):
        (tmp_path / name).mkdir()
        return write_kubeconfig(tmp_path / name, {"server": f"https://127.0.0.1:{port}"}, {})

    env = pod[1] | {"KUBECONFIG": str(at("listed", 2))}
    at(".kube", 3)
    assert Connection.load(at("given", 1), env=env).server == "https://127.0.0.1:1"
    assert Connection.load(env=env).server == "https://127.0.0.1:2"
    assert Connection.load(env=env).namespace == "home"
    assert Connection.load(env=env | {"POD_NAMESPACE": "told"}).namespace == "told"
    assert Connection.load(env=pod[1]).server == "https://[::1]:6443"
    assert Connection.load(env={"HOME": str(tmp_path)}).server == "https://127.0.0.1:3"


def test_missing_configuration_is_named_and_no_other_cluster_is_used_instead(tmp_path, pod):
    with pytest.raises(Error, match="KUBECONFIG names no file that exists: /no/such"):
        Connection.load(env=pod[1] | {"KUBECONFIG": "/no/such"})
    with pytest.raises(Error, match="cannot read the kubeconfig /no/such: No such file"):
        Connection.load("/no/such", env=pod[1])
    with pytest.raises(Error, match="no cluster is configured"):
        Connection.load(env={"HOME": str(tmp_path)})
    (pod[0] / "token").unlink()
    with pytest.raises(Error, match="automountServiceAccountToken"):
        Connection.load(env=pod[1])


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({"server": ""}, {}, "cluster 'there': it has no server"),
        ({"server": "ftp://x"}, {}, "must use one of the schemes"),
        ({"server": "https://x:port"}, {}, "is not a URL"),
        ({"server": "https://a b"}, {}, "no valid host"),
        ({"proxy-url": "gopher://me:hunter2@x"}, {}, "the proxy must use one of the schemes"),
        ({"certificate-authority-data": "hunter2!"}, {}, "certificate-authority-data is not base64"),
        ({"certificate-authority-data": b64(b"hunter2")}, {}, "holds no PEM certificate"),
        ({"certificate-authority": "gone.crt"}, {}, "cannot read the certificate authority .*gone.crt"),
        ({"certificate-authority": "config", "certificate-authority-data": "eA=="}, {}, "both set"),
        ({"certificate-authority": "config", "insecure-skip-tls-verify": True}, {}, "cannot be combined"),
        ({"insecure-skip-tls-verify": "true"}, {}, r"Expected `bool`.*insecure-skip-tls-verify"),
        ({}, {"token": 123456}, r"users\[0\].user.token`; put the value in quotes"),
        ({}, {"token": "hunter2\r\nX: y"}, "user 'me': the token holds a line break"),
        ({}, {"tokenFile": "gone"}, "cannot read the token file"),
        ({}, {"token": "hunter2", "username": "a"}, "cannot be combined"),
        ({}, {"client-certificate-data": "eA=="}, "without its key"),
        ({}, {"client-certificate-data": "eA==", "client-key-data": b64(b"hunter2")}, "not usable PEM"),
        ({}, {"as-groups": ["a"]}, "set `as`"),
        ({}, {"as": "a\nb"}, "`as` holds a line break"),
        ({}, {"auth-provider": {"name": "gcp"}}, "retired.*gke-gcloud-auth-plugin"),
        ({}, {"auth-provider": {"name": "azure"}}, "retired.*kubelogin"),
        ({}, {"auth-provider": {"name": "oidc"}}, "needs idp-issuer-url"),
        ({}, {"exec": {"apiVersion": V1}}, "exec has no command"),
        ({}, {"exec": {"command": "x", "apiVersion": V1}}, "interactiveMode"),
        ({}, {"exec": {"command": "x", "apiVersion": V1 + "alpha1"}}, "v1alpha1'; it must be"),
    ],
)
def test_a_bad_setting_is_named_in_one_line_without_secrets(tmp_path, cluster, user, message):
    with pytest.raises(Error, match=message) as caught:
        load(tmp_path, SOMEWHERE | cluster, user)
    text = str(caught.value)
    assert str(tmp_path / "config") in text and "\n" not in text and "hunter2" not in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no current-context"),
        ("kind: Pod", "its kind is 'Pod'"),
        ("aHVudGVyMg==", "not a valid kubeconfig"),
        ("users: [{name: a}, {name: a}]", "the user 'a' twice"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "cluster 'b', which is not defined"),
        (json.dumps(kubeconfig(SOMEWHERE, {}) | {"users": None}), "user 'me', who is not defined"),
    ],
)
def test_a_file_that_is_no_whole_kubeconfig_says_what_is_wrong(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(Error, match=message):
        Connection.load(tmp_path / "config", env={})


def test_a_file_beyond_the_limit_is_refused(tmp_path):
    with (tmp_path / "config").open("wb") as file:
        file.truncate(MAX_FILE + 1)
    with pytest.raises(Error, match="larger than the limit of 16 MiB"):
        Connection.load(tmp_path / "config", env={})


def test_connections_compare_by_value_and_show_no_secret():
    def make(token):
        return Connection("https://Example.com:443/", token=token, cert=b"c", key=b"hunter2", proxy="me:hunter2@p:1")

    assert make("hunter2") == make("hunter2") != make("other")
    assert len({make("hunter2"), make("hunter2")}) == 1
    assert repr(make("hunter2")) == "Connection(server='https://example.com', namespace='default')"


TEXT = st.text(max_size=12) | st.text("ab:/@[]%.\0\n 1", max_size=12).map("https://".__add__) | st.just("eA==")
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
CLUSTER_KEYS = ["server", "tls-server-name", "proxy-url", "certificate-authority", "certificate-authority-data"]
USER_KEYS = ["token", "username", "as", "as-groups", "as-user-extra", "client-key-data", "exec", "auth-provider"]
QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


def loads_or_explains(path):
    try:
        connection = Connection.load(path, env={})
    except Error as error:
        assert str(path) in str(error) and "\n" not in str(error)
    else:
        assert Transport(connection).connection.server.startswith(("http://", "https://"))


@QUICK
@given(
    st.dictionaries(st.sampled_from(CLUSTER_KEYS), TEXT | VALUES, max_size=2),
    st.dictionaries(st.sampled_from(USER_KEYS), TEXT | VALUES, max_size=2),
)
def test_any_settings_give_a_connection_or_a_clear_error(tmp_path, cluster, user):
    loads_or_explains(write_kubeconfig(tmp_path, SOMEWHERE | cluster, user))


@QUICK
@given(
    st.integers(0, len(BY_HAND)), st.integers(0, 20), st.binary(max_size=6) | st.text('&*!<:-[{"\n ').map(str.encode)
)
def test_any_damage_to_a_file_gives_a_connection_or_a_clear_error(tmp_path, start, length, damage):
    data = BY_HAND.format(ca_head="", ca_tail="", server=SOMEWHERE["server"], token="t").encode()
    (tmp_path / "config").write_bytes(data[:start] + damage + data[start + length :])
    loads_or_explains(tmp_path / "config")
