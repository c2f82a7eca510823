import re
import sys
import types
from pathlib import Path

import windvane as wv
from windvane._manager.operator import declare
from windvane._manifests.render import crds

PAGE = Path(__file__).parents[2] / "docs" / "models.md"


async def test_the_manuals_models_make_a_crd_that_the_server_accepts(plane, monkeypatch):
    page = types.ModuleType("models_page")
    monkeypatch.setitem(sys.modules, page.__name__, page)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), vars(page))
    plan = declare(wv.Operator("buckets", page.setup), [], {}, offline=True).plan
    [stored] = await plane.apply(crds(plan), strict=True, dry_run=True)
    assert [version["name"] for version in stored["spec"]["versions"]] == ["v1", "v2"]
    assert stored["spec"]["conversion"]["strategy"] == "Webhook"
