"""A value that the API server refuses may be a password, so it is not repeated."""

import json
import logging

import pytest

import windvane as wv
from windvane._client.status import error_from_status
from windvane.kinds.batch_v1 import Job
from windvane.kinds.core_v1 import Secret

SENT = json.dumps(
    {"metadata": {"name": "db"}, "spec": {"key": "swordfish"}, "data": {"a": "b3BlbiBzZXNhbWU="}}
).encode()
DENIED = 'admission webhook "guard.example.com" denied the request: '


@pytest.mark.parametrize(
    ("code", "said", "shown"),
    [
        (422, 'Db "db" is invalid: a: Invalid value: "x \\" y": too long', "a: Invalid value: (redacted): too long"),
        (422, "[a: Invalid value: -3: too low, b: Duplicate value: 4]", "too low, b: Duplicate value: (redacted)]"),
        (422, 'a: Invalid value: map[string]string{"k":"v"}: no', "a: Invalid value: (redacted): no"),
        (422, 'a: Unsupported value: "x": supported values: "y", "z"', '(redacted): supported values: "y", "z"'),
        (422, "spec: Forbidden: it may not change\n@@ -1 +1 @@\n-old\n+new", "it may not change (redacted)"),
        (500, ".a: expected string, got &value.valueUnstructured{Value:1}", ".a: expected string, got (redacted)"),
        (403, DENIED + "swordfish is too short", DENIED + "(redacted) is too short"),
        (400, DENIED + "we saw open sesame in db", DENIED + "we saw (redacted) in db"),
        (403, 'User "me" cannot create resource "pods"', 'User "me" cannot create resource "pods"'),
    ],
)
def test_an_error_keeps_the_cause_and_drops_the_values(code, said, shown):
    error = error_from_status(code, json.dumps({"message": said}).encode(), what="PATCH /x", sent=SENT)
    assert str(error).endswith(shown)


class Status(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()


class Migration(wv.Resource):
    KIND = wv.Kind("refusals.example.com/v1", "Migration", "migrations", define=True)
    status: Status = Status()


async def test_a_refused_value_stays_out_of_the_condition_and_the_log(plane, ns, caplog):
    def setup(mgr):
        secrets, jobs = mgr.cache(Secret, namespace=ns), mgr.cache(Job, "apply", namespace=ns)

        @mgr.reconciler(mgr.cache(Migration, "status", namespace=ns), condition="Ready")
        async def migrate(migration):
            password = (await secrets.get("db")).data["password"].decode()
            container = {"name": "m", "image": "m", "env": [{"name": "DSN", "value": f"postgres://app:{password}@db"}]}
            spec = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
            await jobs.apply(wv.from_json({"metadata": {"name": "migrate"}, "spec": spec}, Job), owner=migration)

    caplog.set_level(logging.INFO)
    secret = await plane.api(Secret, ns).create(Secret(metadata=wv.Meta(name="db"), data={"password": b"old"}))
    async with plane.run(wv.Operator("migrate", setup)) as running:
        await plane.api(Migration, ns).apply(Migration(metadata=wv.Meta(name="m")))
        await running.settle()
        await plane.api(Secret, ns).patch(secret, wv.replace(secret, data={"password": b"swordfish"}))
        await running.settle(allow_failing=True)  # a Job's template is immutable
        [ready] = (await plane.api(Migration, ns).get("m")).status.conditions
        for text in (ready.message, caplog.text, str(running.why(f"{ns}/m"))):
            assert "field is immutable" in text and "swordfish" not in text
