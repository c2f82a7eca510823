"""What an operator finds ready in a real cluster, and must be given in a local one."""

from windvane._base.certificates import Authority
from windvane._local.admin import Json, RawClient
from windvane._local.names import CRDS
from windvane._manifests.crd import schemaless_crd
from windvane._model.meta import Kind, definer
from windvane._plan.plan import Plan


def webhook_endpoint(plan: Plan, authority: Authority) -> tuple[str, bytes] | tuple[None, None]:
    """The URL of its webhooks, if it has any, and the CA of their certificate, which is issued if there is none."""
    if plan.webhook_address is None:
        return None, None
    if not ((folder := plan.settings.certificates()) / "tls.crt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        authority.serve(folder)
    ca = folder / ("ca.crt" if (folder / "ca.crt").exists() else "tls.crt")
    return f"https://127.0.0.1:{plan.webhook_address[1]}", ca.read_bytes()


async def stand_ins(admin: RawClient, plan: Plan) -> list[Json]:
    """Schemaless CRDs for the kinds that the operator needs and the server has no CRD for."""
    missing: dict[str, list[Kind]] = {}
    for model in dict.fromkeys(use.model for use in plan.uses if not use.optional):
        kind = model.KIND
        # A built-in kind that is not served is the server's version showing, which the test wants to see.
        built_in = "." not in kind.group or definer(model).__module__.startswith("windvane.kinds.")
        if built_in or await admin.resource(kind.api_version, kind.name):
            continue
        if await admin.find(f"{CRDS}/{kind}") is None:
            missing.setdefault(str(kind), []).append(kind)
    return [schemaless_crd(*kinds) for kinds in missing.values()]
