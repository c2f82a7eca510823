"""`--watch-namespaces` and `--watch-namespace-selector`."""

import asyncio

import pytest

import windvane as wv
from windvane._manager.operator import declare
from windvane._manifests.rbac import rbac
from windvane._manifests.webhooks import webhook_configurations
from windvane.kinds.core_v1 import ConfigMap, Namespace, Secret


class Copier:
    """Gives each labelled ConfigMap a Secret, and notes what it is told."""

    def __init__(self):
        self.gone, self.absent, self.at_start = [], [], None
        self.operator = wv.Operator("copier", self.setup)

    def setup(self, mgr):
        self.configs = configs = mgr.cache(ConfigMap, labels="copy")
        self.secrets = secrets = mgr.cache(Secret, "apply")
        self.by_name = configs.index(lambda each: [each.metadata.name])
        mgr.events()

        @mgr.startup
        async def look():
            self.at_start = keys(await configs.live.list(labels="copy"))

        async def gone(config):
            self.gone.append(config.key)

        @mgr.reconciler(configs, gone=gone)
        async def copy(config):
            await secrets.apply(Secret(metadata=wv.Meta(namespace=config.key.namespace, name="copy")), owner=config)
            assert await secrets.get(wv.Key(config.key.namespace, "copy")) is not None

        @mgr.controller(configs.keys(lambda each: [each.metadata.namespace]))
        async def tidy(namespace):
            if not [each for each in await self.by_name.get("one") if each.metadata.namespace == namespace]:
                self.absent.append(namespace)

        @mgr.validate(ConfigMap, "/configs")
        async def allow(review): ...


def keys(objects):
    return {each.metadata.namespace for each in objects}


async def filled(plane, count):
    names = [await plane.namespace() for _ in range(count)]
    for name in names:
        await plane.api(ConfigMap, name).create(ConfigMap(metadata=wv.Meta(name="one", labels={"copy": ""})))
    return names


async def label(plane, namespace, team):
    await plane.api(Namespace).patch(
        Namespace(metadata=wv.Meta(name=namespace)), {"metadata": {"labels": {"team": team}}}
    )


async def test_named_namespaces_are_one_cache_under_a_role_in_each(plane):
    a, b, other = await filled(plane, 3)
    copier = Copier()
    async with plane.run(copier.operator, "--watch-namespaces", f"{a},{b}", "--webhook-port=-1") as running:
        await running.settle()
        assert keys(await copier.configs.list()) == keys(await copier.by_name.get("one")) == {a, b}
        assert keys(await copier.secrets.list()) == copier.at_start == {a, b}
        assert await plane.api(Secret, other).get("copy") is None
        for read in (copier.configs.get(wv.Key(other, "one")), copier.configs.list(namespace=other)):
            with pytest.raises(wv.Error, match=f"'{other}' is outside --watch-namespaces"):
                await read
        await plane.api(ConfigMap, a).delete("one")
        await running.settle()
        assert (copier.gone, copier.absent) == ([wv.Key(a, "one")], [a])


async def test_a_namespace_that_loses_the_label_is_left_and_nothing_in_it_is_gone(plane):
    a, b = await filled(plane, 2)
    await label(plane, a, a)
    copier = Copier()
    async with plane.run(copier.operator, "--watch-namespace-selector", f"team={a}", "--webhook-port=-1") as running:
        await running.settle()
        assert keys(await copier.secrets.list()) == copier.at_start == {a}
        await label(plane, b, a)
        await label(plane, a, None)
        await running.settle()
        assert keys(await copier.secrets.list()) == keys(await copier.by_name.get("one")) == {b}
        with pytest.raises(wv.Error, match="is outside --watch-namespace-selector"):
            await copier.configs.get(wv.Key(a, "one"))

        await plane.api(Secret, a).delete("copy")
        await label(plane, a, a)
        await running.settle()
        assert keys(await copier.secrets.list()) == {a, b}
        assert (copier.gone, copier.absent) == ([], [])


async def test_one_forbidden_namespace_is_named_and_holds_back_no_other(plane):
    a, b = await filled(plane, 2)
    copier = Copier()
    async with plane.run(copier.operator, "--watch-namespaces", a, "--webhook-port=-1") as first:
        account = first.account

        def setup(mgr):
            configs = mgr.cache(ConfigMap)
            handles.append(configs)
            mgr.reconciler(configs, name="note")(note)

        async def note(config):
            seen.append(config.key)

        handles, seen = [], []
        declared = declare(wv.Operator("two", setup), ["--watch-namespaces", f"{a},{b}"], {}, namespace=a)

        task = asyncio.create_task(declared.process(connection=account.connection).run())
        await first.until(lambda: seen)
        with pytest.raises(wv.ApiError, match=f"cannot list configmaps in {b}"):
            await handles[0].list()
        declared.shutdown.stop("done")
        await task
        assert seen == [wv.Key(a, "one")]


def test_manifests_hold_only_roles_and_narrow_the_webhooks():
    plan = declare(Copier().operator, ["--watch-namespaces=b", "--watch-namespaces=a"], {}, offline=True).plan
    roles = [(each["kind"], each["metadata"].get("namespace")) for each in rbac(plan)[1:]]
    assert roles == [("Role", "a"), ("RoleBinding", "a"), ("Role", "b"), ("RoleBinding", "b")]
    (term,) = webhook_configurations(plan)[0]["webhooks"][0]["namespaceSelector"]["matchExpressions"]
    assert term == {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a", "b"]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--watch-namespaces", "[a, b]"], "for --watch-namespaces: expected names of namespaces"),
        (["--watch-namespaces", ","], "expected names of namespaces"),
        (["--watch-namespace-selector", "a in"], "for --watch-namespace-selector"),
        (["--watch-namespaces", "a", "--watch-namespace-selector", "b"], "not both"),
    ],
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(wv.Error, match=message):
        declare(Copier().operator, flags, {}, offline=True)


def test_a_list_is_no_namespace():
    with pytest.raises(wv.Error, match=r"not the list \['a', 'b'\].*--watch-namespaces"):
        declare(wv.Operator("x", lambda mgr: mgr.cache(Secret, namespace=["a", "b"])), [], {}, offline=True)


def test_an_operators_own_flag_wins():
    class Options(wv.Model):
        watch_namespaces: str = ""

    operator = wv.Operator("x", lambda mgr, options: mgr.cache(Secret), Options)
    plan = declare(operator, ["--watch-namespaces", "a"], {}, offline=True).plan
    assert {rule.namespace for rule in plan.rules} == {None}
