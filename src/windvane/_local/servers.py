"""The command lines of kube-apiserver and kube-controller-manager, and the files that they name."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from windvane._base.certificates import Authority, new_key
from windvane._local.binaries import binary


def write_credentials(folder: Path, authority: Authority) -> str:
    """Writes what the servers read at start, and returns the administrator's token."""
    token = secrets.token_urlsafe(24)
    authority.serve(folder)
    (folder / "ca.key").write_bytes(authority.key)
    (folder / "accounts.key").write_bytes(new_key())
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    return token


def apiserver(version: str | None, folder: Path, port: int, etcd: str, flags: Sequence[str]) -> list[str]:
    command = [
        str(binary("kube-apiserver", version)),
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--tls-cert-file={folder / 'tls.crt'}",
        f"--tls-private-key-file={folder / 'tls.key'}",
        f"--client-ca-file={folder / 'ca.crt'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={folder / 'accounts.key'}",
        f"--service-account-signing-key-file={folder / 'accounts.key'}",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged=true",
        # It would refuse every pod until a controller had made the namespace's default account.
        "--disable-admission-plugins=ServiceAccount",
        # Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
    ]
    if version is not None and int(version.split(".")[1]) < 20:
        command.append("--insecure-port=0")
    return [*command, *flags]


def controller_manager(version: str | None, folder: Path, kubeconfig: Path, controllers: Sequence[str]) -> list[str]:
    command = [
        str(binary("kube-controller-manager", version)),
        f"--kubeconfig={kubeconfig}",
        f"--controllers={','.join(controllers)}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        f"--root-ca-file={folder / 'ca.crt'}",
        f"--service-account-private-key-file={folder / 'accounts.key'}",
        f"--cluster-signing-cert-file={folder / 'ca.crt'}",
        f"--cluster-signing-key-file={folder / 'ca.key'}",
        f"--flex-volume-plugin-dir={folder / 'volume-plugins'}",
    ]
    if version is not None and int(version.split(".")[1]) < 22:
        command.append("--port=0")
    return command
