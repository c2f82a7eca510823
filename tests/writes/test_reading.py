"""Models read whatever the API server accepts, and `from_json` says what they cannot."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pytest

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Pod, ResourceRequirements


class Pass(wv.Model):
    expires: datetime | None = None
    holders: tuple[str, ...] = ()
    values: Mapping[str, Any] = {}
    count: int = 0


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("9999-12-31T23:59:59.9999999Z", datetime.max),
        ("9999-12-31T23:59:59.999999999-05:00", datetime.max),
        ("0000-01-01T00:00:00Z", datetime.min),
        ("2024-05-06T07:08:09,5Z", datetime(2024, 5, 6, 7, 8, 9, 500000)),
    ],
)
def test_a_time_is_read_as_the_nearest_that_python_has(text, time):
    assert wv.from_json({"expires": text}, Pass).expires == time.replace(tzinfo=UTC)


def test_a_quantity_may_be_a_number():
    assert wv.from_json({"limits": {"cpu": 2, "gpu": 0.5}}, ResourceRequirements).limits == {"cpu": "2", "gpu": "0.5"}


def test_a_null_list_is_empty_and_a_null_among_free_values_stays():
    assert wv.from_json({"holders": None, "values": {"a": None}, "count": 2.0}, Pass) == Pass(
        values={"a": None}, count=2
    )


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ({"kind": "Secret"}, "the kind is `Secret`, not `Pod`"),
        ({"apiVersion": "v2"}, "the apiVersion is `v2`, not `v1`"),
        ({"metadata": {"lables": {}}}, r"unknown field `lables` - at `\$.metadata`"),
        ({"spec": {"containers": [{"name": "a", "imgae": "b"}]}}, r"`imgae` - at `\$.spec.containers\[0\]`"),
    ],
)
def test_strict_reading_names_what_would_be_dropped(document, problem):
    assert isinstance(wv.from_json(document, Pod), Pod)
    with pytest.raises(wv.Error, match=problem):
        wv.from_json(document, Pod, strict=True)


def test_strict_reading_takes_an_object_as_the_server_prints_it():
    document = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"managedFields": [{}]}, "data": {"kind": "x"}}
    assert wv.from_json(document, ConfigMap, strict=True).data == {"kind": "x"}


async def test_a_reconciler_whose_document_does_not_fit_is_retried(plane, ns):
    answers = [{"count": "many"}, {"count": 1}]

    def setup(mgr):
        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def poll(_):
            wv.from_json(answers.pop(0), Pass)

    await plane.api(ConfigMap, ns).create(ConfigMap(metadata=wv.Meta(name="a")))
    async with plane.run(wv.Operator("poll", setup)) as running:
        await running.until(lambda: not answers)
        await running.settle()
