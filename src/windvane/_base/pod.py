"""Whether this process runs in a pod."""

import os


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
