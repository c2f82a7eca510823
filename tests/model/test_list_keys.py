from typing import Annotated

import pytest

import windvane as wv
from windvane._manifests.schema import schema_of
from windvane._model.hints import list_keys
from windvane.kinds import apps_v1, core_v1, networking_v1


class SlimService(wv.Resource):
    KIND = wv.Kind("v1", "Service", "services")


class Route(wv.Model):
    host: str
    scheme: str = "https"


class Spec(wv.Model):
    routes: Annotated[tuple[Route, ...], wv.Schema(keys=["host", "scheme"])] = ()
    template: core_v1.PodTemplateSpec | None = None
    conditions: tuple[wv.Condition, ...] = ()


class Site(wv.Resource):
    KIND = wv.Kind("example.com/v1", "Site", "sites", define=True)
    spec: Spec


class SlimSite(wv.Resource):
    KIND = Site.KIND


@pytest.mark.parametrize(
    ("model", "path", "keys"),
    [
        (apps_v1.Deployment, "spec.template.spec.containers.ports", {"containerPort": None, "protocol": "TCP"}),
        (core_v1.ServiceAccount, "secrets", {"name": None}),
        (core_v1.Pod, "metadata.ownerReferences", {"uid": None}),
        (SlimService, "spec.ports", {"port": None, "protocol": "TCP"}),
        (SlimSite, "spec.routes", {"host": None, "scheme": "https"}),
        (Site, "spec.template.spec.volumes", {"name": None}),
        (Site, "spec.conditions", {"type": None}),
        (networking_v1.Ingress, "spec.rules", {}),
        (Site, "spec.unknown.deeper", {}),
    ],
)
def test_a_list_has_the_keys_that_its_kind_gives_it(model, path, keys):
    assert list_keys(model, path.split(".")) == keys


def test_the_lists_of_a_built_in_type_stay_atomic_in_a_crd():
    assert "list-map-keys" not in str(schema_of(Site)["properties"]["spec"]["properties"]["template"])
