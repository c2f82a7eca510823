"""Conversion between versions loses nothing, and works under server-side apply."""

import pytest

import windvane as wv

GROUP = "versions.example.com"


class Options(wv.Model):
    SCHEMA = wv.Schema(preserve_unknown=True)
    size: int = 0


class Spec(wv.Model):
    region: str
    copies: int = 1
    options: Options | None = None


class Bucket(wv.Resource):
    KIND = wv.Kind(f"{GROUP}/v1", "Bucket", "buckets", define=True)
    spec: Spec


class SpecV2(wv.Model):
    location: str
    replicas: int = 1
    settings: Options | None = None


class BucketV2(wv.Resource):
    KIND = wv.Kind(f"{GROUP}/v2", "Bucket", "buckets", define=True, storage=True)
    spec: SpecV2


def setup(mgr):
    @mgr.convert(Bucket, BucketV2)
    async def up(old):
        was = old.spec
        settings = Options() if was.region == "forgetful" else was.options
        return BucketV2(spec=SpecV2(location=was.region, replicas=was.copies, settings=settings))

    @mgr.convert(BucketV2, Bucket)
    async def down(new):
        return Bucket(spec=Spec(region=new.spec.location, copies=new.spec.replicas, options=new.spec.settings))


async def test_an_applier_moves_to_the_next_version_and_gives_fields_up(plane, ns):
    v1, v2, meta = plane.api(Bucket, ns), plane.api(BucketV2, ns), wv.Meta(name="b")
    async with plane.run(wv.Operator("buckets", setup)):
        await v1.apply(Bucket(metadata=meta, spec=Spec(region="eu", copies=2, options=Options(size=1))))
        for spec in (SpecV2(location="eu", replicas=3), SpecV2(location="us")):
            assert (await v2.apply(BucketV2(metadata=meta, spec=spec))).spec == spec
        assert (await v1.apply(Bucket(metadata=meta, spec=Spec(region="eu")))).spec == Spec(region="eu")


async def test_preserved_fields_follow_their_model_or_the_write_is_refused(plane, ns):
    def bucket(region):
        spec = {"region": region, "copies": 1, "options": {"size": 1, "extra": {"a": None}}}
        return {"apiVersion": f"{GROUP}/v1", "kind": "Bucket", "metadata": {"name": region}, "spec": spec}

    path = f"/apis/{GROUP}/v1/namespaces/{ns}/buckets"
    async with plane.run(wv.Operator("buckets", setup)):
        assert (await plane.request("POST", path, bucket("eu")))["spec"] == bucket("eu")["spec"]
        with pytest.raises(
            wv.ApiError, match=r"would lose the fields that preserve_unknown keeps at \$\.spec\.options"
        ):
            await plane.request("POST", path, bucket("forgetful"))
