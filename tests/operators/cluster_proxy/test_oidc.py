import pytest

import windvane as wv
from tests.operators.cluster_proxy.support import (
    IMPERSONATOR,
    containers,
    manifests,
    message,
    serving_certificate,
    variables,
)
from windvane.operators.cluster_proxy import oidc

ISSUER = {"oidcIssuerURL": "https://id.example", "oidcClientID": "hub"}
FLAG = "--oidc-issuer-url"


def may_impersonate(work):
    return ["impersonate"] in [rule["verbs"] for rule in manifests(work)["ClusterRole", IMPERSONATOR]["rules"]]


@pytest.mark.parametrize(("given", "reserved"), [({}, "system:"), ({"oidcReservedNamePrefixes": ""}, "")])
def test_empty_variables_are_left_out_except_the_reserved_prefixes(given, reserved):
    found = list(oidc.arguments(ISSUER | {"oidcGroupsClaim": "", "oidcRequiredClaimsJSON": ""} | given))
    assert found == [f"{FLAG}=https://id.example", "--oidc-client-id=hub", f"--oidc-reserved-name-prefixes={reserved}"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"oidcClientID": ""}, "must be set together"),
        ({"oidcIssuerURL": ""}, "must be set together"),
        ({"oidcReservedNamePrefixes": "a,,b"}, "oidcReservedNamePrefixes has an empty item"),
        ({"oidcReservedNamePrefixes": " "}, "oidcReservedNamePrefixes has an empty item"),
        *(({"oidcRequiredClaimsJSON": each}, "object of strings") for each in ("{", "[]", "null", '{"a": true}')),
        ({"oidcRequiredClaimsJSON": '{"a=b": "c"}'}, "holds '='"),
    ],
)
def test_a_bad_variable_is_named(change, said):
    with pytest.raises(wv.Terminal, match=said):
        list(oidc.arguments(ISSUER | change))


async def test_the_variables_become_the_service_proxys_arguments(new, caplog):
    await new.configuration(proxyAgent={"additionalServiceProxyArgs": ["--v=3"]})
    await serving_certificate(new)
    given = variables(
        enableImpersonation="false",
        oidcCAConfigMap="issuer-ca",
        oidcRequiredClaimsJSON='{"tenant": "a, b=c", "hd": ""}',
        oidcSigningAlgs="RS256,ES256",
        oidcReservedNamePrefixes="system:,admin:",
        oidcGroupsPrefix="g:",
        oidcGroupsClaim="groups",
        oidcUsernamePrefix="u:",
        oidcUsernameClaim="email",
        **ISSUER,
    )
    cluster = await new.with_settings(customizedVariables=given)
    await new.run_once("--enable-service-proxy")
    await new.accepts(work := await new.work(cluster))
    args = containers(work)["service-proxy"]["args"]
    assert args[4:] == [
        "--hub-kubeconfig=/etc/kubeconfig/kubeconfig",
        f"{FLAG}=https://id.example",
        "--oidc-client-id=hub",
        "--oidc-username-claim=email",
        "--oidc-username-prefix=u:",
        "--oidc-groups-claim=groups",
        "--oidc-groups-prefix=g:",
        "--oidc-reserved-name-prefixes=system:,admin:",
        "--oidc-signing-algs=RS256,ES256",
        "--oidc-required-claim=hd=",
        "--oidc-required-claim=tenant=a, b=c",
        "--oidc-ca-configmap=issuer-ca",
        "--v=3",
    ]
    assert (args[1], may_impersonate(work)) == ("--enable-impersonation=false", True)
    assert "ignoring the variables" not in caplog.text
    await new.run_once()
    assert not may_impersonate(await new.work(cluster))


async def test_additional_arguments_may_name_one_issuer_and_not_impersonation(new):
    async def give(*args):
        await new.patch("configuration", spec={"proxyAgent": {"additionalServiceProxyArgs": list(args)}})
        await running.settle(allow_failing=True)

    await new.configuration()
    await serving_certificate(new)
    plain = await new.with_settings(customizedVariables=variables(enableImpersonation="false"))
    both = await new.with_settings(customizedVariables=variables(**ISSUER))
    async with new.settled("--enable-service-proxy") as running:
        for args, granted in (([f"{FLAG}=https://a"], True), ([f"{FLAG}="], False), ([FLAG, "https://a"], True)):
            await give(*args)
            assert may_impersonate(await new.work(plain)) == granted
            assert "exclude each other" in message(await new.addon(both), "ManifestApplied")
        await give(f"{FLAG}=https://a", FLAG, "https://b")
        assert "more than once" in message(await new.addon(plain), "ManifestApplied")
        await give("--enable-impersonation")
        assert "set the variable enableImpersonation" in message(await new.addon(plain), "ManifestApplied")
