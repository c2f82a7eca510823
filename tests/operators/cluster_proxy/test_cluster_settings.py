"""Image mirrors and the node selector, from a ManagedCluster's annotations."""

import json

import pytest

import windvane as wv
from tests.operators.cluster_proxy.support import (
    FAILED,
    IMAGE,
    OCM,
    conditions,
    containers,
    message,
    pod,
    serving_certificate,
    variables,
)
from windvane.operators.cluster_proxy import cluster_settings
from windvane.operators.cluster_proxy.ocm import ManagedCluster

MIRRORS, SELECTOR = f"{OCM}/image-registries", "open-cluster-management/nodeSelector"


def mirrors(*pairs):
    return json.dumps({"registries": [{"source": source, "mirror": mirror} for source, mirror in pairs]})


def annotated(annotation, text):
    return ManagedCluster(metadata=wv.Meta(labels={"local-cluster": "true"}, annotations={annotation: text}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (mirrors(("one.example/", "two.example/x/")), "two.example/x/ocm/agent:1"),
        (mirrors(("one.example/o", "two.example/")), "two.examplecm/agent:1"),
        (mirrors(("", "two.example/")), "two.example/agent:1"),
        (mirrors((None, None)), "agent:1"),
        (mirrors(("one.example", "a"), ("one.example/ocm", "b"), ("other", "c")), "b/agent:1"),
        (mirrors(("one.example", "a"), ("a", "b"), ("one.example", "one.example")), "a/ocm/agent:1"),
        ('{"pullSecret": "ns.name", "registries": null}', "one.example/ocm/agent:1"),
        ("null", "one.example/ocm/agent:1"),
    ],
)
def test_the_last_mirror_that_changes_an_image_wins(text, expected):
    assert cluster_settings.mirrored(annotated(MIRRORS, text), "one.example/ocm/agent:1") == expected


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"registries": 1}', '{"registries": "\\ud800"}', '{"a":' + "[" * 10**5], ids=len
)
def test_an_annotation_that_is_not_the_expected_json_is_named(text):
    with pytest.raises(wv.Terminal, match=f"annotation {MIRRORS} must be JSON"):
        cluster_settings.mirrored(annotated(MIRRORS, text), IMAGE)
    with pytest.raises(wv.Terminal, match=f"annotation {SELECTOR} must be a JSON object of strings"):
        cluster_settings.node_selector(annotated(SELECTOR, text))


@pytest.mark.parametrize("source", ["one.example", "one.example/agent", "one.example/agent:1"])
def test_a_source_without_a_mirror_is_refused_where_it_leaves_no_image(source):
    with pytest.raises(wv.Terminal, match="an entry with no mirror"):
        cluster_settings.mirrored(annotated(MIRRORS, mirrors((source, None))), "one.example/agent:1")


async def test_mirrors_reach_every_container_and_yield_to_variables(new):
    async def images(cluster):
        return [each["image"] for each in containers(await new.work(cluster)).values()]

    await new.configuration()
    await serving_certificate(new)
    plain = await new.enable(await new.cluster())
    chosen = await new.with_settings(customizedVariables=variables(proxyAgentImage="registry.example/tunnel", tag="2"))
    async with new.settled("--enable-service-proxy") as running:
        for cluster in (plain, chosen):
            await new.patch(
                "cluster", cluster, metadata={"annotations": {MIRRORS: mirrors(("registry.example", "near"))}}
            )
        await running.settle()
        assert await images(plain) == ["near/ocm/cluster-proxy:v0.10.0"] * 3
        assert await images(chosen) == ["registry.example/tunnel", *["near/ocm/cluster-proxy:2"] * 2]

        await new.patch("cluster", plain, metadata={"annotations": {MIRRORS: "{"}})
        await running.settle(allow_failing=True)
        addon = await new.addon(plain)
        assert conditions(addon)["ManifestApplied"] == FAILED
        assert MIRRORS in message(addon, "ManifestApplied")
        assert await images(plain) == ["near/ocm/cluster-proxy:v0.10.0"] * 3

        await new.patch("cluster", plain, metadata={"annotations": None})
        await running.settle()
        assert await images(plain) == [IMAGE] * 3


async def test_only_the_local_cluster_gives_a_node_selector_and_settings_are_merged_over_it(new):
    await new.configuration()
    local = {"labels": {"local-cluster": "True"}, "annotations": {SELECTOR: '{"zone": "a", "role": "infra"}'}}
    plain = await new.enable(await new.cluster(**local))
    remote = await new.enable(await new.cluster(annotations=local["annotations"]))
    placed = await new.with_settings(nodePlacement={"nodeSelector": {"zone": "b"}})
    await new.patch("cluster", placed, metadata=local)
    await new.run_once()
    found = [pod(await new.work(each)).get("nodeSelector") for each in (plain, remote, placed)]
    assert found == [{"zone": "a", "role": "infra"}, None, {"zone": "b", "role": "infra"}]
    assert len(pod(await new.work(plain))["tolerations"]) == 2
