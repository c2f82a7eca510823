"""The clock, secure metrics, and the flags of zap."""

import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

import windvane as wv
from windvane._base.certificates import Authority
from windvane._flags.parse import parse
from windvane._manager.operator import declare
from windvane._manifests.companions import monitor


async def test_settle_moves_the_clock_and_timers_keep_step_with_it(plane):
    runs = []

    def setup(mgr):
        @mgr.singleton()
        async def hourly():
            runs.append(mgr.now())
            return wv.Requeue(after=3600)

    async with plane.run(wv.Operator("hourly", setup)) as running:
        await running.settle(advance=2000)
        assert len(runs) == 1
        await running.settle(advance=2000)
        assert len(runs) == 2
        assert runs[1] - runs[0] >= timedelta(seconds=4000) > runs[0] - datetime.now(UTC)


@pytest.mark.parametrize("given", [False, True])
async def test_secure_metrics_admit_only_callers_who_may_get_them(plane, ns, tmp_path, given):
    rule = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    allowed, other = await plane.service_account(ns, "a", rules=[rule]), await plane.service_account(ns, "b")
    flags, trust = ["--metrics-secure", "--metrics-bind-address=:8443"], False
    if given:
        Authority().serve(tmp_path)
        flags, trust = (
            [*flags, f"--metrics-cert-path={tmp_path}"],
            ssl.create_default_context(cafile=tmp_path / "ca.crt"),
        )
    async with plane.run(wv.Operator("guarded", lambda mgr: None), *flags) as running, aiohttp.ClientSession() as http:

        async def scrape(token):
            url, headers = f"https://{running.addresses['metrics']}/metrics", {"Authorization": f"Bearer {token}"}
            async with http.get(url, headers=headers, ssl=trust, server_hostname="localhost") as answer:
                return answer.status, "# TYPE" in await answer.text()

        answers = [await scrape(each) for each in (allowed.token, other.token, "wrong", "")]
        assert answers == [(200, True), (403, False), (401, False), (401, False)]


async def test_secure_metrics_stay_closed_after_a_garbled_review(plane):
    flags = "--metrics-secure", "--metrics-bind-address=:8443"
    async with (
        plane.relay() as relay,
        plane.run(wv.Operator("guarded", lambda mgr: None), *flags, via=relay) as running,
    ):
        relay.refuse(201, body={"status": {"authenticated": "false", "allowed": "false"}}, method="POST")
        url, headers = f"https://{running.addresses['metrics']}/metrics", {"Authorization": "Bearer a"}
        async with aiohttp.ClientSession() as http, http.get(url, headers=headers, ssl=False) as answer:
            assert answer.status >= 400 and "# TYPE" not in await answer.text()


@pytest.mark.parametrize(("secure", "scheme"), [("true", "https"), ("false", None)])
def test_a_service_monitor_scrapes_as_the_port_serves(secure, scheme):
    flags = [f"--metrics-secure={secure}", "--metrics-bind-address=:8443"]
    plan = declare(wv.Operator("guarded", lambda mgr: None), flags, {}, offline=True).plan
    (endpoint,) = monitor(plan)["spec"]["endpoints"]
    assert (endpoint.get("scheme"), "bearerTokenFile" in endpoint) == (scheme, scheme is not None)


@pytest.mark.parametrize(
    ("flags", "level", "form"),
    [
        ("--zap-devel", "debug", "text"),
        ("--zap-devel=false --zap-time-encoding=iso8601 --zap-stacktrace-level=panic", None, None),
        ("--zap-log-level=2 --zap-encoder=json", "debug", "json"),
        ("--zap-devel --zap-log-level error", "error", "text"),
        ("--zap-devel --log-level=info --log-format=json", "info", "json"),
    ],
)
def test_the_flags_of_zap_set_the_level_and_the_format(flags, level, form):
    _, common = parse(None, flags.split(), {}, dialect="go", program="x")
    assert (common.log_level, common.log_format) == (level, form)
