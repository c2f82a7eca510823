"""oVirt: the engine's address and an account on it."""

from windvane.operators.cloud_credentials.modes import boolean
from windvane.operators.cloud_credentials.platforms.base import (
    Content,
    Data,
    Insufficient,
    NoSpec,
    Platform,
    decoded,
    pick,
)

_KEYS = ("ovirt_url", "ovirt_username", "ovirt_password", "ovirt_ca_bundle", "ovirt_insecure")


class Ovirt(Platform[NoSpec]):
    name = "oVirt"
    prefix = "Ovirt"
    root = "ovirt-credentials"
    spec = NoSpec
    annotated = False

    def copy(self, root: Data) -> Content:
        data = pick(root, _KEYS)
        insecure = boolean(decoded(root, "ovirt_insecure"))
        if insecure is None:
            raise Insufficient("ovirt_insecure in the root credential is neither true nor false")
        return Content({**data, "ovirt_insecure": b"true" if insecure else b"false"})
