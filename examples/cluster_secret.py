"""Copies a Secret into each namespace that has some labels: `windvane run examples/cluster_secret.py`."""

import windvane as wv
from windvane.kinds.core_v1 import Namespace, Secret
from windvane.kinds.meta_v1 import LabelSelector

COPY = {"app.kubernetes.io/managed-by": "cluster-secret"}


class ClusterSecretSpec(wv.Model):
    source: str  # a Secret in the operator's own namespace
    namespace_selector: LabelSelector


class ClusterSecretStatus(wv.Model):
    copied: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


class ClusterSecret(wv.Resource):
    KIND = wv.Kind("example.com/v1", "ClusterSecret", "clustersecrets", namespaced=False, define=True)
    spec: ClusterSecretSpec
    status: ClusterSecretStatus | None = None


def setup(mgr: wv.Manager) -> None:
    wishes = mgr.cache(ClusterSecret, "status")
    sources = mgr.cache(Secret, namespace=mgr.namespace)
    namespaces = mgr.cache(Namespace, metadata_only=True)
    copies = mgr.cache(Secret, "apply", labels=COPY)
    mgr.elect("cluster-secret")

    @mgr.reconciler(wishes, prune=[copies])  # a copy that a run does not apply is deleted
    async def copy(wish: ClusterSecret) -> wv.Requeue | None:
        source = await sources.get(wish.spec.source)
        if source is None:
            raise wv.Waiting("NoSource", f"there is no Secret {wish.spec.source}")  # the copies stay
        copied, refused = [], []
        for each in await namespaces.list(labels=wish.spec.namespace_selector):  # a change of labels wakes us
            if each.deleting or each.key.name == mgr.namespace:
                continue
            meta = wv.Meta(namespace=each.key.name, name=wish.key.name, labels=COPY)
            try:
                await copies.apply(Secret(metadata=meta, type=source.type, data=source.data), owner=wish, adopt=False)
                copied.append(each.key.name)
            except wv.Error as error:  # such as somebody's own Secret of that name: it must not stop the others
                refused.append(str(error))
        await wishes.set_status(wish, ClusterSecretStatus(copied=tuple(copied), refused=tuple(refused)))
        return wv.Requeue(after=60) if refused else None


operator = wv.Operator("cluster-secret", setup)
