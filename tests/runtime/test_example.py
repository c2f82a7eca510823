import windvane as wv
from examples.mirror import Mirror, MirrorSpec, operator
from tests.runtime.support import config
from windvane.kinds.core_v1 import ConfigMap


async def test_the_mirror_follows_its_source_and_repairs_its_copy(plane, ns, configs):
    sources, mirrors = plane.api(ConfigMap, await plane.namespace("shared")), plane.api(Mirror, ns)
    async with plane.run(operator) as running:
        await mirrors.create(Mirror(metadata=wv.Meta(name="copy"), spec=MirrorSpec(source=ns)))
        await running.settle()
        assert await configs.get("copy") is None

        source = await sources.create(config("shared", ns, a="1"))
        await running.settle()
        assert (await configs.get("copy")).data == {"a": "1"}

        await sources.patch(source, {"data": {"a": None, "b": "2", "c": "3"}})
        await running.settle()
        assert (await configs.get("copy")).data == {"b": "2", "c": "3"}
        assert (await mirrors.get("copy")).status.copied == 2

        await configs.delete("copy")
        await running.settle()
        assert (await configs.get("copy")).data == {"b": "2", "c": "3"}
    await mirrors.delete("copy")
