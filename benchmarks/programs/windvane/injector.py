"""A mutating webhook that gives each pod a label and a variable."""

import os
from pathlib import Path

import windvane as wv
from windvane.kinds.core_v1 import EnvVar, Pod


def setup(mgr: wv.Manager) -> None:
    mgr.configure(webhooks=f"127.0.0.1:{os.environ['BENCH_PORT']}", cert_dir=Path(os.environ["BENCH_CERTS"]))

    @mgr.mutate(Pod, "/mutate")
    async def inject(review: wv.Review[Pod]) -> Pod:
        pod = review.object.with_meta(labels={**review.object.metadata.labels, "injected": "yes"})
        assert pod.spec is not None
        first, *others = pod.spec.containers
        first = wv.replace(first, env=(*first.env, EnvVar(name="INJECTED", value="yes")))
        return wv.replace(pod, spec=wv.replace(pod.spec, containers=(first, *others)))


operator = wv.Operator("injector", setup)
