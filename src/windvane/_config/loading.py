"""Finding the configuration that applies, and the fields of a `Connection` that it gives."""

import base64
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from windvane._base.address import show
from windvane._base.errors import Error
from windvane._base.files import read_file, read_text
from windvane._base.text import one_line
from windvane._config.kubeconfig import AuthInfo, Cluster, Entry, Exec, Kubeconfig, read_kubeconfig
from windvane._config.user import Oidc, Plugin, User, impersonation, read_token
from windvane._http.headers import basic
from windvane._http.tls import client_context

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_EXEC_V1 = "client.authentication.k8s.io/v1"
_EXEC_V1BETA1 = "client.authentication.k8s.io/v1beta1"
_RETIRED = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


Fields = dict[str, Any]
Check = Callable[..., Any]  # makes a connection of the fields so far, or raises `Error`


def load(kubeconfig: str | Path | None, context: str | None, env: Mapping[str, str], check: Check) -> Fields:
    pod_namespace = _pod_namespace(env) if _in_pod(env) else ""
    if not (files := _files(kubeconfig, context, env)):
        return _in_cluster(env, pod_namespace, check)
    config = read_kubeconfig(files)
    with _about(f"kubeconfig {os.pathsep.join(map(str, files))}"):
        return _from_kubeconfig(config, context, pod_namespace, check)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(one_line(f"{subject}: {error}")) from None


def current_context(kubeconfig: str | Path | None, context: str | None, env: Mapping[str, str]) -> str | None:
    """The name of the context that `load` would use, if it would use one."""
    return context or read_kubeconfig(_files(kubeconfig, context, env)).current_context or None


def _in_pod(env: Mapping[str, str]) -> bool:
    return bool(env.get("KUBERNETES_SERVICE_HOST") and env.get("KUBERNETES_SERVICE_PORT"))


def _files(kubeconfig: str | Path | None, context: str | None, env: Mapping[str, str]) -> list[Path]:
    """The kubeconfig files that apply. There are none where the pod's own account does."""
    if kubeconfig:
        return [Path(kubeconfig)]
    if listed := [Path(name) for name in env.get("KUBECONFIG", "").split(os.pathsep) if name]:
        files = [file for file in dict.fromkeys(listed) if _exists(file)]
        if not files:  # to fall back would be to act on a cluster that nobody named
            raise Error(f"KUBECONFIG names no file that exists: {one_line(env['KUBECONFIG'])}")
        return files
    home = Path(env.get("HOME") or os.path.expanduser("~"), ".kube", "config")  # noqa: PTH111 (never raises)
    if _in_pod(env) and not context and (_exists(SERVICE_ACCOUNT / "token") or not _exists(home)):
        return []
    if not _exists(home):
        raise Error(f"no cluster is configured: give --kubeconfig, set KUBECONFIG or create {home}")
    return [home]


def _exists(file: Path) -> bool:
    """True also when we may not look, so that reading the file says so."""
    try:
        file.stat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _pod_namespace(env: Mapping[str, str]) -> str:
    file = SERVICE_ACCOUNT / "namespace"
    if env.get("POD_NAMESPACE") or not _exists(file):
        return env.get("POD_NAMESPACE", "")
    return read_text(file, "the pod's namespace")


def _in_cluster(env: Mapping[str, str], namespace: str, check: Check) -> Fields:
    token, ca = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    if not _exists(token):
        raise Error(f"this pod has no service account token at {token}: set automountServiceAccountToken")
    server = "https://" + show((env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"]))
    fields = {"server": server, "namespace": namespace or "default", "token_file": token}
    with _about("in-cluster configuration"):
        return _checked(fields | {"ca_file": ca if _exists(ca) else None}, check)


def _from_kubeconfig(config: Kubeconfig, name: str | None, pod_namespace: str, check: Check) -> Fields:
    name = name or config.current_context
    if name not in config.contexts:
        problem = f"there is no context {name!r}" if name else "no current-context is set; give --context"
        raise Error(f"{problem} (contexts: {', '.join(sorted(config.contexts)[:20]) or 'none'})")
    context = config.contexts[name].value
    if context.cluster not in config.clusters:
        raise Error(f"the context {name!r} names the cluster {context.cluster!r}, which is not defined")
    cluster = config.clusters[context.cluster]
    if context.user and context.user not in config.users and not cluster.value.server.startswith("http:"):
        raise Error(f"the context {name!r} names the user {context.user!r}, who is not defined")
    user = config.users.get(context.user) or Entry("", AuthInfo(), cluster.file)
    with _about(f"cluster {cluster.name!r}"):
        fields = _checked(_to_cluster(cluster, user.value, pod_namespace or context.namespace or "default"), check)
    with _about(f"user {user.name!r}"):
        return _checked(fields | _as_user(fields, user, cluster.value), check)


def _to_cluster(entry: Entry[Cluster], user: AuthInfo, namespace: str) -> Fields:
    cluster, server = entry.value, entry.value.server
    if not server:
        raise Error("it has no server")
    if "://" not in server and (user.client_certificate or user.client_certificate_data):
        server = f"https://{server}"
    return {
        "server": server,
        "namespace": namespace,
        "ca": _inline(cluster.certificate_authority_data, cluster.certificate_authority, "certificate-authority"),
        "ca_file": entry.path(cluster.certificate_authority),
        "server_name": cluster.tls_server_name or None,
        "insecure": cluster.insecure_skip_tls_verify,
        "proxy": cluster.proxy_url or None,
        "compress": not cluster.disable_compression,
    }


def _as_user(fields: Fields, entry: Entry[AuthInfo], cluster: Cluster) -> Fields:
    user = entry.value
    acting = impersonation(user.as_user, user.as_uid, user.as_groups, user.as_user_extra)
    if fields["server"].startswith("http:"):  # kubectl sends no credentials in the clear
        return {"_user": User(impersonation=acting)}
    has_token, has_password = bool(user.token or user.token_file), bool(user.username or user.password)
    if has_token and has_password:
        raise Error("a token cannot be combined with a username and password")
    if user.exec and user.auth_provider:
        raise Error("exec cannot be combined with auth-provider")
    cert = _inline(user.client_certificate_data, user.client_certificate, "client-certificate")
    has_cert = bool(cert or user.client_certificate)
    plugin = _plugin(user.exec, entry, fields, cluster) if user.exec else None
    oidc = _oidc(entry)
    return {
        "token": user.token or None,
        "token_file": entry.path(user.token_file),
        "cert": cert,
        "cert_file": entry.path(user.client_certificate),
        "key": _inline(user.client_key_data, user.client_key, "client-key") if has_cert else None,
        "key_file": entry.path(user.client_key) if has_cert else None,
        # As with kubectl, credentials that are written down beat those that would have to be fetched.
        "_user": User(
            basic=basic(user.username, user.password) if user.username else None,
            impersonation=acting,
            plugin=None if has_token or user.username or has_cert else plugin,
            oidc=None if has_token or user.username else oidc,
        ),
    }


def _inline(data: str, file: str, name: str) -> bytes | None:
    if data and file:
        raise Error(f"{name} and {name}-data are both set; keep one")
    try:
        return base64.b64decode("".join(data.split()), validate=True) or None
    except ValueError:
        raise Error(f"{name}-data is not base64") from None


def _checked(fields: Fields, check: Check) -> Fields:
    """Tries the files and the PEM now, so that a mistake stops the start and is not retried for ever."""
    connection = check(**fields)
    if connection.token_file and not connection.token:
        read_token(connection.token_file)
    ca = read_file(connection.ca_file, "the certificate authority") if connection.ca_file else connection.ca
    cert = read_file(connection.cert_file, "the client certificate") if connection.cert_file else connection.cert
    key = read_file(connection.key_file, "the client key") if connection.key_file else connection.key
    if connection.server.startswith("https:"):
        client_context(ca, cert, key, insecure=ca is None)  # the system's roots are slow to load, and need no check
    return fields | {"server": connection.server}


def _plugin(spec: Exec, entry: Entry[AuthInfo], fields: Fields, cluster: Cluster) -> Plugin:
    if not spec.command:
        raise Error("exec has no command")
    if spec.api_version not in (_EXEC_V1, _EXEC_V1BETA1):
        raise Error(f"exec.apiVersion is {spec.api_version!r}; it must be {_EXEC_V1} or {_EXEC_V1BETA1}")
    mode = spec.interactive_mode or ("IfAvailable" if spec.api_version == _EXEC_V1BETA1 else "")
    if mode not in ("Never", "IfAvailable", "Always"):
        raise Error("exec.interactiveMode must be Never, IfAvailable or Always")
    if not all(variable.name for variable in spec.env):
        raise Error("a variable in exec.env has no name")
    return Plugin(
        command=str(entry.path(spec.command)) if os.sep in spec.command else spec.command,
        args=tuple(spec.args),
        env=tuple((variable.name, variable.value) for variable in spec.env),
        api_version=spec.api_version,
        interactive=mode,
        install_hint=spec.install_hint,
        cluster=_cluster_info(fields, cluster) if spec.provide_cluster_info else None,
    )


def _cluster_info(fields: Fields, cluster: Cluster) -> bytes:
    ca = read_file(fields["ca_file"], "the certificate authority") if fields["ca_file"] else fields["ca"]
    settings: dict[str, Any] = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": ca,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((e.extension for e in cluster.extensions if e.name == "client.authentication.k8s.io/exec"), None)
    return msgspec.json.encode({name: value for name, value in settings.items() if value} | {"config": config})


def _oidc(entry: Entry[AuthInfo]) -> Oidc | None:
    provider = entry.value.auth_provider
    if provider is None:
        return None
    if provider.name in _RETIRED:
        raise Error(f"the {provider.name} auth-provider is retired: use the plugin {_RETIRED[provider.name]} instead")
    if provider.name != "oidc":
        raise Error(f"there is no auth-provider {provider.name!r}: use oidc, or an exec plugin")
    for name in ("idp-issuer-url", "client-id"):
        if not provider.config.get(name):
            raise Error(f"the oidc auth-provider needs {name}")
    return Oidc(config=tuple(sorted(provider.config.items())), file=entry.file, user=entry.name)
