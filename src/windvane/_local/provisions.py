"""What an operator finds ready in a real cluster, and must be given in a local one."""

from pathlib import Path

from windvane._local.admin import Json, RawClient
from windvane._local.certificates import Authority
from windvane._local.names import CRDS
from windvane._manifests.crd import schemaless_crd
from windvane._model.meta import Kind, definer
from windvane._plan.plan import Plan


def certify(folder: Path, authority: Authority) -> bytes:
    """The CA that vouches for the serving certificate in `folder`, which is issued if there is none."""
    if not (folder / "tls.crt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        authority.serve(folder)
    return (folder / ("ca.crt" if (folder / "ca.crt").exists() else "tls.crt")).read_bytes()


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
