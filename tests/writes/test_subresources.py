"""Writes to the status and the scale."""

import asyncio

import pytest

import windvane as wv
from windvane.kinds.apps_v1 import Deployment

META = wv.Meta(name="a")


class Spec(wv.Model):
    image: str
    replicas: int = 1


class Status(wv.Model):
    replicas: int = 0
    phase: str = ""
    observed_generation: int | None = None
    conditions: tuple[wv.Condition, ...] = ()


class App(wv.Resource):
    KIND = wv.Kind("parts.example.com/v1", "App", "apps", define=True, scale=[".spec.replicas", ".status.replicas"])
    spec: Spec
    status: Status | None = None


class Note(wv.Resource):
    KIND = wv.Kind("parts.example.com/v1", "Note", "notes", define=True, status_subresource=False)
    spec: Spec = Spec(image="i")
    status: Status | None = None


async def test_scaling_returns_the_object(defined):
    apps = await defined(App)
    app = await apps.apply(App(metadata=META, spec=Spec(image="i")))
    app = await apps.patch(app, {"spec": {"replicas": 3}}, subresource="scale")
    assert app.spec == Spec(image="i", replicas=3)
    app = await apps.patch(app, wv.replace(app, spec=Spec(image="i")), subresource="scale")
    assert app == await apps.get("a") and app.spec.replicas == 1
    with pytest.raises(wv.Error, match="the replicas and nothing else"):
        await apps.patch(app, wv.replace(app, spec=Spec(image="other", replicas=2)), subresource="scale")


@pytest.mark.parametrize("verbs", [["scale:patch"], ["get", "scale:update"]])
async def test_a_workload_is_scaled_within_its_role(plane, ns, verbs):
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pod}
    admin, handles = plane.api(Deployment, ns), []
    old = await admin.create(wv.from_json({"metadata": {"name": "a"}, "spec": spec}, Deployment))
    async with plane.run(wv.Operator("scale", lambda mgr: handles.append(mgr.api(Deployment, *verbs, namespace=ns)))):
        new = await handles[0].patch(old, {"spec": {"replicas": 0}}, subresource="scale")
    assert new.spec == (await admin.get("a")).spec == wv.replace(old.spec, replicas=0)


@pytest.mark.parametrize(
    ("subresource", "change"),
    [(None, {"spec": {"image": "x"}}), ("status", {"status": {"phase": "Done"}}), ("scale", {"spec": {"replicas": 2}})],
)
async def test_a_merge_patch_spares_a_namesake(defined, subresource, change):
    apps = await defined(App)
    first = await apps.apply(App(metadata=META, spec=Spec(image="i")))
    await apps.delete(first)
    second = await apps.apply(first)
    with pytest.raises(wv.ApiError):
        await apps.patch(first, change, subresource=subresource)
    assert await apps.get("a") == second


async def test_merge_patches_of_the_status_land_whatever_else_has_changed(defined):
    apps = await defined(App)
    old = await apps.apply(App(metadata=META, spec=Spec(image="i")))
    changes = [{"phase": "Done"}, {"replicas": 2}, {"observedGeneration": 1}]
    await asyncio.gather(*(apps.patch(old, {"status": each}, subresource="status") for each in changes))
    assert (await apps.get("a")).status == Status(phase="Done", replicas=2, observed_generation=1)


async def test_a_status_with_no_subresource_is_written_and_comes_to_rest(plane, ns):
    def setup(mgr):
        notes = mgr.cache(Note, "status", namespace=ns)

        @mgr.reconciler(notes, condition="Ready")
        async def keep(note):
            await notes.set_status(note, wv.replace(note.status or Status(), phase=note.spec.image))

    api = plane.api(Note, ns)
    async with plane.run(wv.Operator("notes", setup)) as running:
        for image in ("first", "second"):
            await api.apply(Note(metadata=META, spec=Spec(image=image)))
            await running.settle()
            note = await api.get("a")
            [ready] = note.status.conditions
            assert (note.status.phase, ready.status) == (image, "True")
            assert note.metadata.generation == note.status.observed_generation == ready.observed_generation


async def test_a_missing_status_subresource_does_not_pass_for_a_deletion(plane, ns, defined):
    class Mistaken(wv.Resource):
        KIND = wv.Kind("parts.example.com/v1", "Note", "notes")
        status: Status | None = None

    await (await defined(Note)).apply(Note(metadata=META))
    api = plane.api(Mistaken, ns)
    with pytest.raises(wv.Error, match="status_subresource=False") as caught:
        await api.set_status(await api.get("a"), Status(phase="Done"))
    assert not isinstance(caught.value, wv.NotFound)
