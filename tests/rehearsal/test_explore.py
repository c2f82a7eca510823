"""`Plane.explore` finds each planted fault, with the kind of trial that is meant for it, and blames nothing else."""

import itertools
import json

import pytest

import windvane as wv
from tests.rehearsal import subject
from tests.rehearsal.subject import Db, Spec
from windvane._manifests.crd import crd
from windvane._rehearsal.trials import KINDS
from windvane.kinds.core_v1 import ConfigMap

pytestmark = pytest.mark.xdist_group("rehearsal")


def only(*kinds):
    return [each for each in KINDS if each not in kinds]


async def explore(plane, flaw="", *, outside=False, steps=2, by_uid=False, **options):
    dbs = plane.api(Db, await plane.namespace("team"))

    async def create():
        await dbs.create(Db(metadata=wv.Meta(name="shop"), spec=Spec(replicas=2)))

    async def edit():
        db = await dbs.get("shop")
        await dbs.patch(db, wv.replace(db, spec=Spec(replicas=1, mode="strict", backup=True)))

    if outside:
        options |= {"observe": lambda: dict(subject.BUCKETS), "reset": subject.BUCKETS.clear}
    flags = [f"--flaw={flaw}", f"--outside={outside}", f"--by-uid={by_uid}"]
    await plane.explore(subject.operator, *[create, edit][:steps], flags=flags, **options)


@pytest.mark.parametrize(
    ("flaw", "trial", "finding"),
    [
        ("two-writes-one-check", "crash:1:create/secrets/team/shop-root/1", "ConfigMap team/shop-digest is missing"),
        ("status-as-the-record", "lost:1:create/configmaps/team/journal-*/1", r"journal-\*#2 should not exist"),
        ("done-before-it-is", "refused:2:apply/configmaps/team/shop-config/1", 'is "plain", not "strict"'),
        ("password-in-memory", "restart:1", "Secret team/shop-root: data.password has another value"),
        ("rewrites-a-time", "restart:1", "Db team/shop: status.created is"),
        ("never-scales-down", "direct:2", "ConfigMap team/shop-member-1 is missing"),
        ("never-updates", "direct:2", 'shop-config: data.mode is "strict", not "plain"'),
        ("child-not-watched", "child-deleted:2:ConfigMap-team/shop-config", "shop-config is missing"),
        ("only-on-new-generation", "child-changed:2:ConfigMap-team/shop-config", 'is "strictx", not "strict"'),
        ("stale-digest", "child-deleted:2:Secret-team/shop-root", "no longer agrees with Secret team/shop-root"),
        ("remembers-by-name", "recreate:1:Db-team/shop", "ConfigMap team/shop-config is missing"),
        ("no-owner", "leftovers:3", "ConfigMap team/shop-config is left over"),
        ("finalizer-never-ends", "leftovers:3", "Db team/shop is stuck on the finalizer example.com/db"),
        ("leaks-a-bucket", "crash-before:1:patch/dbs/status/team/shop/1", "has 2 entries, not 1"),
        ("needs-to-see-the-deletion", "down:3", "the outside system: state"),
    ],
)
async def test_a_planted_fault_is_found(plane, flaw, trial, finding):
    with pytest.raises(AssertionError, match=finding) as found:
        await explore(plane, flaw, outside="bucket" in flaw or "deletion" in flaw, trial=trial)
    assert f"FINDING {trial}\n" in str(found.value)


async def test_random_passwords_generated_names_times_and_finalizers_are_not_blamed(plane, capsys):
    await explore(plane, outside=True)
    assert capsys.readouterr().out.endswith("trials, 0 findings.\n")


async def test_with_one_step_the_schema_gives_the_edits(plane):
    with pytest.raises(AssertionError, match=r"undoing the edits(.|\n)*shop-member-2 is missing"):
        await explore(plane, "never-scales-down", steps=1, skip=only("direct"))


async def test_a_value_that_works_at_first_and_fails_as_an_edit_is_found(plane):
    with pytest.raises(AssertionError, match=r'changing spec.mode(.|\n)*data.mode is "plainx", not "plain"'):
        await explore(plane, "immutable-child", steps=1, trial="direct:2:failed-edit-1")


async def test_an_edit_on_which_the_operator_fails_is_named(plane, capsys):
    await explore(plane, "only-two-replicas", steps=1, skip=only("leftovers"))
    assert "spec.replicas of Db team/shop, database team/shop is failing: KeyError" in capsys.readouterr().out


async def test_a_clock_that_moves_on_after_the_undisturbed_runs_is_not_blamed(plane, capsys, monkeypatch):
    monkeypatch.setattr(subject, "CLOCK", {})
    runs = itertools.count(1)

    def tick():
        run = next(runs)
        subject.CLOCK.update(minute=str(run > 2), hour=str(run > 8))

    await explore(plane, skip=only("down"), reset=tick)
    assert capsys.readouterr().out == "3 trials, 0 findings.\n"


async def test_a_write_to_an_object_that_is_named_after_a_uid_is_tried(plane, capsys):
    await explore(plane, by_uid=True, trial="crash:1:apply/configmaps/team/*-config/1")
    assert capsys.readouterr().out == "1 trial, 0 findings.\n"


@pytest.mark.parametrize("choice", [{"ignore": ["ConfigMap:data"]}, {"skip": ["direct:ConfigMap"]}])
async def test_a_path_or_a_kind_can_be_left_out(plane, choice, capsys):
    await explore(plane, "never-updates", trial="direct:2", **choice)
    assert capsys.readouterr().out == "1 trial, 0 findings.\n"


@pytest.mark.parametrize(
    ("flaw", "steps", "message"),
    [
        ("never-settles", 2, "never settles: database team/shop keeps writing dbs/status"),
        ("random-names", 2, "too random to compare: after step 1 .* ConfigMap team/shop-"),
        ("", 0, "the operator wrote nothing"),
    ],
)
async def test_what_cannot_be_judged_is_an_error(plane, flaw, steps, message):
    with pytest.raises(wv.Error, match=message):
        await explore(plane, flaw, steps=steps)


async def test_a_kind_that_is_ignored_may_have_random_names(plane, capsys):
    await explore(plane, "random-names", trial="down:2", ignore=["ConfigMap"])
    assert capsys.readouterr().out == "1 trial, 0 findings.\n"


async def test_a_failure_is_placed_in_the_operators_own_code(plane):
    def setup(mgr):
        @mgr.reconciler(mgr.cache(Db))
        async def parse(db):
            json.loads(db.metadata.name)

    async def create():
        await dbs.create(Db(metadata=wv.Meta(name="shop"), spec=Spec(replicas=2)))

    dbs = plane.api(Db, await plane.namespace("team"))
    places = r"JSONDecodeError at \S+ \(decoder.py:\d+\) < \S+parse \(test_explore.py:\d+\)$"
    with pytest.raises(wv.Error, match=places):
        await plane.explore(wv.Operator("parser", setup), create, lambda: dbs.get("shop"))


async def test_the_plane_is_left_as_it_was_found(plane):
    await explore(plane, trial="crash:1:create/secrets/team/shop-root/1")
    for resource in ("secrets", "configmaps"):
        assert (await plane.request("GET", f"/api/v1/namespaces/team/{resource}"))["items"] == []


async def test_a_webhook_can_read_the_cluster_in_every_life(plane):
    def setup(mgr):
        maps = mgr.api(ConfigMap, "list")

        @mgr.validate(Db, "/validate")
        async def reads(review):
            seen.append(await maps.list())

    async def create():
        await dbs.create(Db(metadata=wv.Meta(name="shop"), spec=Spec(replicas=2)))

    async def delete():
        await dbs.delete("shop")

    seen, dbs = [], plane.api(Db, await plane.namespace("team"))
    await plane.apply(crd(Db))
    await plane.explore(wv.Operator("reader", setup), create, delete, trial="down:1")
    assert len(seen) == 3  # two undisturbed runs, and the trial
