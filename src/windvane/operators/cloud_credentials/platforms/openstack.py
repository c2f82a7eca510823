"""OpenStack: clouds.yaml and the authority that it needs."""

import json
from contextlib import suppress
from typing import Any

import windvane as wv
from windvane.operators.cloud_credentials.platforms.base import Content, Data, NoSpec, Platform, pick

PROVIDER_CONFIG = wv.Key("openshift-config", "cloud-provider-config")
CA_PATH = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem"

_CLOUDS = "clouds.yaml"


class OpenStack(Platform[NoSpec]):
    name = "OpenStack"
    prefix = "OpenStack"
    root = "openstack-credentials"
    spec = NoSpec

    def copy(self, root: Data) -> Content:
        return Content(pick(root, [_CLOUDS, "cacert"] if root.get("cacert") else [_CLOUDS]), drop=["cacert"])

    async def tend(self, root: Data) -> Data:
        data = dict(root)
        if _CLOUDS in root:
            data[_CLOUDS] = with_ca_path(root[_CLOUDS])
        if bundle := await self._http.authorities(PROVIDER_CONFIG):
            data["cacert"] = bundle
        return data


def with_ca_path(raw: bytes) -> bytes:
    """The installer's path to the authority means nothing in a pod. Raises `Error` for what is not YAML."""
    documents = wv.load_yaml(raw, f"{_CLOUDS} in the root credential")
    wanted: Any = json.loads(json.dumps(documents[0] if documents else None))  # so that no alias shares the edit
    cloud = wanted
    for name in ("clouds", "openstack"):
        cloud = cloud.get(name) if isinstance(cloud, dict) else None
    if not isinstance(cloud, dict) or cloud.get("cacert", CA_PATH) == CA_PATH:
        return raw
    keep = cloud.pop("cacert") not in (None, "")
    if keep:
        cloud["cacert"] = CA_PATH
    if (edited := _edited(raw, keep)) and wv.load_yaml(edited, _CLOUDS) == [wanted]:
        return edited
    return json.dumps(wanted, indent=2, ensure_ascii=False).encode() + b"\n"


def _edited(raw: bytes, keep: bool) -> bytes | None:
    """Edits the syntax tree, so that each other scalar keeps its spelling: YAML readers differ on `0123` and `y`."""
    import yaml

    with suppress(yaml.YAMLError, StopIteration):
        top: Any = yaml.compose(raw, yaml.SafeLoader)
        node = top
        for name in ("clouds", "openstack"):
            node = next(value for key, value in node.value if key.value == name)
        entries = []
        for key, value in node.value:
            if key.value != "cacert":
                entries.append((key, value))
            elif keep:
                entries.append((key, yaml.ScalarNode("tag:yaml.org,2002:str", CA_PATH)))
        node.value = entries
        return str(yaml.serialize(top, allow_unicode=True, width=1 << 20)).encode()
    return None
