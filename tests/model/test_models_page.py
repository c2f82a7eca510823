import windvane as wv
from tests.support.manual import Example, examples, opening
from windvane._manager.operator import declare
from windvane._manifests.webhooks import crds


async def test_the_manuals_models_make_a_crd_that_the_server_accepts(plane, monkeypatch):
    parts = [opening("models.md"), *examples("models.md", "python")[1:]]
    page = Example("python", "\n".join(each.text for each in parts)).module(monkeypatch)
    plan = declare(wv.Operator("buckets", page.setup), [], {}, offline=True).plan
    [stored] = await plane.apply(crds(plan), strict=True, dry_run=True)
    assert [version["name"] for version in stored["spec"]["versions"]] == ["v1", "v2"]
    assert stored["spec"]["conversion"]["strategy"] == "Webhook"
