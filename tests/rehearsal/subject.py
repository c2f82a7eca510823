"""A small database operator that is correct, unless `--flaw` plants one fault in it.

The faults are of the kinds that Sieve (OSDI 2022) and Acto (SOSP 2023) report in real controllers.
"""

import hashlib
import secrets
from datetime import UTC, datetime

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Secret

LABELS = {"app": "subject"}
BUCKETS = {}  # the outside system: each bucket's owner, by a random id
CLOCK = {}  # what a coarse clock shows, which is written into the configuration


class Spec(wv.Model):
    replicas: int = 1
    mode: str = "plain"
    backup: bool = False


class Status(wv.Model):
    created: str | None = None
    bucket: str | None = None
    phase: str | None = None
    members: int | None = None


class Db(wv.Resource):
    KIND = wv.Kind("rehearsal.example.com/v1", "Db", "dbs", define=True)
    spec: Spec
    status: Status | None = None


class Options(wv.Model):
    flaw: str = ""
    outside: bool = False
    by_uid: bool = False


def setup(mgr, options):
    flaw = options.flaw
    dbs = mgr.cache(Db, "status")
    maps = mgr.cache(ConfigMap, "create", "apply", "delete", labels=LABELS)
    unwatched = mgr.api(ConfigMap, "apply")
    passwords = mgr.cache(Secret, "create", "apply", labels=LABELS)
    remembered = {}

    def meta(db, suffix, **more):
        name = f"{db.metadata.uid[:8] if options.by_uid and suffix == 'config' else db.key.name}-{suffix}"
        return wv.Meta(namespace=db.key.namespace, labels={**LABELS, "db": db.key.name}, **(more or {"name": name}))

    async def set_status(db, **fields):
        return await dbs.set_status(db, wv.replace(db.status or Status(), **fields))

    async def password_of(db):
        if flaw == "password-in-memory":
            password = remembered.setdefault(db.metadata.uid, secrets.token_hex(8).encode())
            await passwords.apply(Secret(metadata=meta(db, "root"), data={"password": password}), owner=db)
            return password, True
        if stored := await passwords.get(wv.Key(db.key.namespace, f"{db.key.name}-root")):
            return stored.data["password"], False
        password = secrets.token_hex(8).encode()
        await passwords.create(Secret(metadata=meta(db, "root"), data={"password": password}), owner=db)
        return password, True

    async def publish(db, password, fresh):
        digest = hashlib.sha256(password).hexdigest()
        config = ConfigMap(metadata=meta(db, "config"), data={"mode": db.spec.mode, **CLOCK})
        if flaw == "immutable-child":
            config = wv.replace(config, immutable=True)
        if flaw == "only-two-replicas" and db.spec.replicas != 2:
            raise KeyError(db.spec.replicas)
        stamp = ConfigMap(metadata=meta(db, "digest"), data={"digest": digest})
        stale = flaw == "stale-digest" and await maps.get(stamp.key)
        if not stale and (fresh or flaw != "two-writes-one-check"):
            await maps.apply(stamp, owner=db)
        if flaw == "never-updates":
            if not await maps.get(config.key):
                await maps.create(config, owner=db)
        elif flaw == "only-on-new-generation":
            if remembered.get(db.metadata.uid) != db.metadata.generation or not await maps.get(config.key):
                await maps.apply(config, owner=db)
                remembered[db.metadata.uid] = db.metadata.generation
        elif flaw == "child-not-watched":
            await unwatched.apply(config.with_meta(labels={}), owner=db)
        elif flaw == "done-before-it-is":
            if remembered.get(db.metadata.uid) != db.metadata.generation:
                remembered[db.metadata.uid] = db.metadata.generation
                await maps.apply(config, owner=db)
        elif flaw != "remembers-by-name" or remembered.setdefault(db.key, db.metadata.uid) == db.metadata.uid:
            await maps.apply(config, owner=None if flaw == "no-owner" else db)

    async def scale(db):
        for number in range(db.spec.replicas):
            await maps.apply(ConfigMap(metadata=meta(db, f"member-{number}"), data={"role": "member"}), owner=db)
        for each in await maps.list(namespace=db.key.namespace, labels={"db": db.key.name}):
            number = each.key.name.partition("-member-")[2]
            if number and int(number) >= db.spec.replicas and flaw != "never-scales-down":
                await maps.delete(each)

    async def journal(db):
        """One child with a generated name."""
        if flaw == "status-as-the-record":
            wanted = not (db.status and db.status.phase)
        else:
            mine = await maps.list(namespace=db.key.namespace, labels={"db": db.key.name})
            wanted = not any(each.metadata.generate_name for each in mine)
        if wanted:
            await maps.create(ConfigMap(metadata=meta(db, "", generate_name="journal-")), owner=db)

    async def bucket(db):
        known = db.status.bucket if db.status else None
        if flaw != "leaks-a-bucket":
            known = next((name for name, owner in BUCKETS.items() if owner == db.metadata.uid), None)
        if known is None:
            await mgr.fence(f"create a bucket for {db.key}")
            BUCKETS[known := secrets.token_hex(6)] = db.metadata.uid
        return known

    async def clean_up(db):
        if flaw == "finalizer-never-ends" and db.spec.backup:
            raise wv.Waiting("Backup", "the last backup is running")
        for name in [name for name, owner in BUCKETS.items() if owner == db.metadata.uid]:
            await mgr.fence(f"delete the bucket of {db.key}")
            del BUCKETS[name]

    ending = {"gone": clean_up} if flaw == "needs-to-see-the-deletion" else {"finalizer": ("example.com/db", clean_up)}

    @mgr.reconciler(dbs, **ending)
    async def database(db):
        if flaw == "random-names":
            await maps.apply(
                ConfigMap(metadata=meta(db, remembered.setdefault(db.key, secrets.token_hex(3)))), owner=db
            )
        await publish(db, *await password_of(db))
        await scale(db)
        await journal(db)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        status = db.status or Status()
        members = (status.members or 0) + 1 if flaw == "never-settles" else db.spec.replicas
        created = now if flaw == "rewrites-a-time" else status.created or now
        made = await bucket(db) if options.outside else None
        await set_status(db, created=created, phase="Running", members=members, bucket=made)


operator = wv.Operator("subject", setup, Options)
