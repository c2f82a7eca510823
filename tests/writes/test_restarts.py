"""Which applies of built-in kinds a restart spares. `test_rule` tries generated kinds."""

import windvane as wv
from tests.runtime.support import config, run
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import ConfigMap, Secret, Service


def deployment(name, **container):
    container = {"name": "app", "image": "none", "args": ["-v"], "ports": [{"containerPort": 80}], **container}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return wv.from_json({"metadata": {"name": name, "finalizers": ["example.com/a"]}, "spec": spec}, Deployment)


async def sent(plane, ns, objects, *flags, owner=None):
    """The names of those that a new process writes, when it applies them all."""
    caches = {}

    def setup(mgr):
        namespace = None if flags else ns
        caches.update({model: mgr.cache(model, "apply", namespace=namespace) for model in set(map(type, objects))})

    async with run(plane, setup, *flags, namespace=ns) as running:
        for obj in objects:
            stored = await caches[type(obj)].apply(obj.with_meta(namespace=ns), owner=owner)
            assert stored.metadata.uid
        return [each.key.name for each in running.writes]


async def test_a_restart_sends_only_one_apply_for_each_shape_that_needs_the_schema(plane):
    ns = await plane.namespace()
    owner = await plane.api(ConfigMap, ns).create(config(ns, "owner"))
    objects = [
        config(ns, "settings", {"a": "b"}, text="é"),
        Secret(metadata=wv.Meta(name="secret"), string_data={"a": "b"}),
        wv.from_json({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}], "clusterIP": "None"}}, Service),
        *map(deployment, ("first", "second", "third")),
    ]
    assert len(await sent(plane, ns, objects, owner=owner)) == len(objects)
    assert await sent(plane, ns, objects, f"--watch-namespaces={ns}", owner=owner) == ["first"]
    assert len(await sent(plane, ns, objects)) == len(objects)  # they give up their owner


async def test_values_that_fill_what_was_applied_empty_are_still_claimed(plane):
    ns, limits = await plane.namespace(), {"limits": {"cpu": "1"}}
    names, deployments = ["first", "second"], plane.api(Deployment, ns)
    await sent(plane, ns, [deployment(name, resources={}) for name in names])
    for name in names:
        edit = [{"op": "add", "path": "/spec/template/spec/containers/0/resources", "value": limits}]
        await deployments.patch(await deployments.get(name), edit)
    assert await sent(plane, ns, [deployment(name, resources=limits) for name in names]) == names
