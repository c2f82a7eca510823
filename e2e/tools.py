"""The programs that scenarios call, from conda-forge."""

from pathlib import Path

from windvane._local import binaries

CHECKOUT = Path(__file__).parents[1]
_PACKAGES = {
    "kubectl": ("kubernetes-client", binaries.KUBERNETES),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kustomize": ("kustomize", "5.8.1"),
}


def tool(name: str) -> Path:
    return binaries.installed(*_PACKAGES[name]) / name


def folders() -> list[Path]:
    return [tool(name).parent for name in _PACKAGES]
