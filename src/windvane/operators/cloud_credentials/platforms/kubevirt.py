"""KubeVirt: a kubeconfig for the cluster that hosts this one."""

from windvane.operators.cloud_credentials.platforms.base import Content, Data, NoSpec, Platform, pick


class KubeVirt(Platform[NoSpec]):
    name = "KubeVirt"
    prefix = "Kubevirt"
    root = "kubevirt-credentials"
    spec = NoSpec
    annotated = False

    def copy(self, root: Data) -> Content:
        return Content(pick(root, ["kubeconfig"]), exact=True)
