"""Gives each labelled ConfigMap a default tier, and keeps its owner from changing."""

import windvane as wv
from windvane import pki
from windvane.kinds.meta_v1 import LabelSelector


class Settings(wv.Resource):  # only metadata: the data is neither read nor lost
    KIND = wv.Kind("v1", "ConfigMap", "configmaps")


def setup(mgr: wv.Manager) -> None:
    pki.serve_self_signed(mgr, service="policy", secret="policy-ca")
    governed = LabelSelector(match_labels={"example.com/governed": "true"})

    @mgr.mutate(Settings, "/default", object_selector=governed)
    async def default(review: wv.Review[Settings]) -> Settings:
        meta = review.object.metadata
        return wv.replace(review.object, metadata=wv.replace(meta, labels={"tier": "standard", **meta.labels}))

    @mgr.validate(Settings, "/guard", operations=["UPDATE"], object_selector=governed)
    async def guard(review: wv.Review[Settings]) -> None:
        if review.old and review.old.metadata.labels.get("owner") != review.object.metadata.labels.get("owner"):
            raise wv.Denied(f"{review.user} may not change the owner")


operator = wv.Operator("policy", setup)
