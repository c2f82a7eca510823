"""vSphere: a user name and a password for each vCenter."""

from windvane.operators.cloud_credentials.platforms.base import Content, Data, Insufficient, NoSpec, Platform


class VSphere(Platform[NoSpec]):
    name = "VSphere"
    prefix = "VSphere"
    root = "vsphere-creds"
    spec = NoSpec

    def copy(self, root: Data) -> Content:
        if not root:
            raise Insufficient("the root credential is empty")
        return Content(root, exact=True)
