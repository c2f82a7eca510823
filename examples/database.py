"""Runs a Valkey primary and its replicas for each Database: `windvane run examples/database.py`.

A change of version saves a snapshot first, and then replaces one pod at a time, the primary last.
"""

from secrets import token_urlsafe
from typing import Annotated

import windvane as wv
from windvane.kinds import apps_v1 as apps
from windvane.kinds import core_v1 as core
from windvane.kinds.batch_v1 import Job, JobSpec
from windvane.kinds.meta_v1 import LabelSelector

OURS = {"app.kubernetes.io/managed-by": "database"}
PORT = 6379
SERVE = """
[ "${HOSTNAME##*-}" = 0 ] || set -- --replicaof "$PRIMARY" 6379
exec valkey-server --dir /data --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH" "$@"
"""


class DatabaseSpec(wv.Model):
    version: Annotated[str, wv.Schema(pattern=r"^[0-9]+(\.[0-9]+){0,2}$")]
    instances: Annotated[int, wv.Schema(minimum=1, maximum=9)] = 1


class DatabaseStatus(wv.Model):
    version: str = ""  # the last that every pod ran
    observed_generation: int | None = None
    conditions: tuple[wv.Condition, ...] = ()


class Database(wv.Resource):
    KIND = wv.Kind("example.com/v1", "Database", "databases", define=True)
    spec: DatabaseSpec
    status: DatabaseStatus = DatabaseStatus()


def setup(mgr: wv.Manager) -> None:
    databases = mgr.cache(Database, "status")
    secrets = mgr.cache(core.Secret, "create", "patch", labels=OURS)
    services = mgr.cache(core.Service, "apply", labels=OURS)
    sets = mgr.cache(apps.StatefulSet, "apply", labels=OURS)
    jobs = mgr.cache(Job, "apply", labels=OURS)
    mgr.elect("database")

    @mgr.reconciler(databases, prune=[services, jobs], condition="Ready")
    async def database(db: Database) -> None:
        password = core.Secret(metadata=meta(db), data={"password": token_urlsafe().encode()})
        await secrets.ensure(password, keep_password, owner=db)
        for service in services_of(db):
            await services.apply(service, owner=db, adopt=False)

        upgrading = db.status.version not in ("", db.spec.version)
        if upgrading and not wv.is_ready(await jobs.apply(snapshot(db), owner=db, adopt=False)):
            raise wv.Waiting("Saving", f"a snapshot is being saved before version {db.spec.version} starts")

        held = pods_to_hold(db, await sets.get(db.key)) if upgrading else 0
        live = await sets.apply(stateful_set(db, held), owner=db, adopt=False)
        if held or not wv.is_ready(live):
            raise wv.Waiting("RollingOut", f"{db.spec.instances - held} of {db.spec.instances} pods are starting")
        await databases.set_status(db, wv.replace(db.status, version=db.spec.version))


def keep_password(stored: core.Secret, new: core.Secret) -> core.Secret:
    return wv.replace(stored, data={**new.data, **stored.data}).with_meta(labels={**stored.metadata.labels, **OURS})


def pods_to_hold(db: Database, live: apps.StatefulSet | None) -> int:
    """How many pods stay on the old version for now. The stage is read from the cluster, so it survives a restart."""
    if live is None or live.spec is None:
        return 0
    if live.metadata.annotations.get("example.com/version") != db.spec.version:
        return db.spec.instances - 1
    rolling = live.spec.update_strategy and live.spec.update_strategy.rolling_update
    held = (rolling and rolling.partition) or 0
    return max(0, held - 1) if wv.is_ready(live) else held


def meta(db: Database, suffix: str = "") -> wv.Meta:
    return wv.Meta(namespace=db.key.namespace, name=db.key.name + suffix, labels=OURS)


def pods_of(db: Database) -> dict[str, str]:
    return {"example.com/database": db.key.name}


def services_of(db: Database) -> list[core.Service]:
    """A headless one for the pods, one for the primary, and one for each replica."""

    def service(suffix: str, selector: dict[str, str], cluster_ip: str | None = None) -> core.Service:
        spec = core.ServiceSpec(selector=selector, ports=(core.ServicePort(port=PORT),), cluster_ip=cluster_ip)
        return core.Service(metadata=meta(db, suffix), spec=spec)

    each = [
        service(f"-replica-{n}" if n else "-primary", {"statefulset.kubernetes.io/pod-name": f"{db.key.name}-{n}"})
        for n in range(db.spec.instances)
    ]
    return [service("", pods_of(db), "None"), *each]


def container(db: Database, version: str, script: str) -> core.Container:
    password = core.EnvVarSource(secret_key_ref=core.SecretKeySelector(name=db.key.name, key="password"))
    env = (
        core.EnvVar(name="REDISCLI_AUTH", value_from=password),
        core.EnvVar(name="PRIMARY", value=f"{db.key.name}-primary"),
    )
    return core.Container(name="valkey", image=f"valkey/valkey:{version}", command=("sh", "-c", script), env=env)


def stateful_set(db: Database, partition: int) -> apps.StatefulSet:
    server = wv.replace(
        container(db, db.spec.version, SERVE),
        readiness_probe=core.Probe(tcp_socket=core.TCPSocketAction(port=PORT)),
        volume_mounts=(core.VolumeMount(name="data", mount_path="/data"),),
    )
    size = core.VolumeResourceRequirements(requests={"storage": "1Gi"})
    claim = core.PersistentVolumeClaimSpec(access_modes=("ReadWriteOnce",), resources=size)
    return apps.StatefulSet(
        metadata=wv.replace(meta(db), annotations={"example.com/version": db.spec.version}),
        spec=apps.StatefulSetSpec(
            replicas=db.spec.instances,
            service_name=db.key.name,
            selector=LabelSelector(match_labels=pods_of(db)),
            template=core.PodTemplateSpec(
                metadata=wv.Meta(labels=pods_of(db)), spec=core.PodSpec(containers=(server,))
            ),
            volume_claim_templates=(core.PersistentVolumeClaim(metadata=wv.Meta(name="data"), spec=claim),),
            update_strategy=apps.StatefulSetUpdateStrategy(
                rolling_update=apps.RollingUpdateStatefulSetStrategy(partition=partition)
            ),
        ),
    )


def snapshot(db: Database) -> Job:
    save = container(db, db.status.version, 'valkey-cli -e -h "$PRIMARY" SAVE')
    template = core.PodTemplateSpec(spec=core.PodSpec(containers=(save,), restart_policy="OnFailure"))
    return Job(metadata=meta(db, f"-save-{db.status.version}"), spec=JobSpec(template=template))


operator = wv.Operator("database", setup)
