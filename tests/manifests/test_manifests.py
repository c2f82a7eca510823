import os
import secrets
import sys

import pytest

from windvane import testing
from windvane._base.errors import Error
from windvane._base.yaml import load_yaml
from windvane._cli.manifests import main

OPERATOR = """
from pathlib import Path
from typing import Annotated

import windvane as wv
from windvane.kinds import core_v1 as core, meta_v1


class Options(wv.Model):
    greeting: Annotated[str, wv.Flag("greeting", env="GREETING")] = ""
    token: Annotated[str, wv.Flag("token", env="LAMP_TOKEN", secret=True)] = ""


class Lamp(wv.Resource):
    KIND = wv.Kind("manifests.example.com/v1", "Lamp", "lamps", define=True)
    n: int = 1
    status: dict[str, str] = {}


def setup(mgr, options):
    print("setting up")
    lamps = mgr.cache(Lamp, "status")
    mgr.api(Lamp, "list", namespace=mgr.namespace)
    mgr.api(core.Secret, "get", namespace="kube-public", name="one")
    mgr.cache(core.ConfigMap, "apply", namespace=mgr.namespace)
    mgr.permit("get", urls=["/metrics"])

    @mgr.reconciler(lamps)
    async def light(lamp): ...

    async def check(review): ...

    mgr.validate(Lamp, "/a", object_selector=meta_v1.LabelSelector(match_labels={"a": "1e3"}))(check)
    mgr.validate(Lamp, "/b", timeout=1.5)(check)
    mgr.validate(Lamp, "/c", configuration_labels={"role": "other"})(check)
    mgr.mutate(Lamp, "/d", failure_policy="Ignore")(check)
    EXTRA


operator = wv.Operator("lamps", setup, Options)
"""


@pytest.fixture
def render(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.setattr("sys.path", list(sys.path))

    def render(*flags, extra="", before=()):
        path = tmp_path / f"lamps_{secrets.token_hex(4)}.py"
        path.write_text(OPERATOR.replace("EXTRA", extra))
        assert main([*before, str(path), *flags]) == 0
        render.output = capsys.readouterr()
        return load_yaml(render.output.out.encode(), "output")

    return render


def only(documents, kind):
    [found] = (each for each in documents if each["kind"] == kind)
    return found


def pod(documents):
    return only(documents, "Deployment")["spec"]["template"]["spec"]


async def test_the_server_takes_the_whole_set_strictly_and_grants_only_what_was_declared(plane, render):
    namespace = f"lamps-{secrets.token_hex(4)}"
    documents = render("--leader-elect", "--metrics-bind-address=:8080", before=["--namespace", namespace])
    for each in documents:
        dry_run = "&dryRun=All" if each["kind"].endswith("WebhookConfiguration") else ""
        path = f"{await plane._local.admin.path(each, namespace)}?fieldManager=test&fieldValidation=Strict{dry_run}"
        await plane.request("PATCH", path, each, content_type="application/apply-patch+yaml")

    async def may(verb, resource, **attributes):
        user = f"system:serviceaccount:{namespace}:lamps"
        spec = {"user": user, "resourceAttributes": {"verb": verb, "resource": resource, **attributes}}
        review = await plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    lamps, leases = {"group": "manifests.example.com"}, {"group": "coordination.k8s.io", "namespace": namespace}
    await testing.until(lambda: may("patch", "lamps", subresource="status", **lamps))
    await testing.until(lambda: may("get", "secrets", namespace="kube-public", name="one"))
    await testing.until(lambda: may("update", "leases", name="lamps", **leases))
    assert await may("create", "configmaps", namespace=namespace)
    assert not await may("patch", "lamps", **lamps)
    assert not await may("get", "secrets", namespace="kube-public", name="two")
    assert not await may("get", "secrets", namespace=namespace, name="one")
    assert not await may("list", "configmaps", namespace="default")
    assert not await may("update", "leases", name="other", **leases)

    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await plane.request("PATCH", f"/api/v1/namespaces/{namespace}", restricted)
    trial = {"metadata": {"name": "trial"}, "spec": pod(documents)}
    assert (await plane.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", trial))["kind"] == "Pod"


def test_a_rule_that_a_wider_one_implies_is_left_out(render):
    roles = [each for each in render() if each["kind"] == "Role"]
    assert [rule["resources"] for role in roles for rule in role["rules"]] == [["configmaps"], ["secrets"]]


def test_webhooks_lead_through_the_service_to_the_pods_port(render):
    documents = render("--webhook-port=9000", extra='mgr.deploy(service="hooks", cert_secret="tls")')
    service, [container] = only(documents, "Service"), pod(documents)["containers"]
    configurations = [each for each in documents if "webhooks" in each]
    assert documents[-3:] == configurations
    assert {each["metadata"]["labels"]["app.kubernetes.io/name"] for each in configurations} == {"hooks"}
    called = [hook["clientConfig"]["service"] for each in configurations for hook in each["webhooks"]]
    assert called == [{"name": "hooks", "namespace": "default", "path": f"/{path}", "port": 443} for path in "abcd"]
    assert service["spec"]["ports"] == [{"name": "webhooks", "port": 443, "targetPort": "webhooks"}]
    assert {"name": "webhooks", "containerPort": 9000} in container["ports"]
    assert {"name": "windvane-certs", "secret": {"secretName": "tls"}} in pod(documents)["volumes"]
    assert "warning" not in render.output.err


def test_without_the_webhook_port_nothing_is_registered(render):
    assert [
        each["kind"] for each in render("--webhook-port=-1") if "webhooks" in each or each["kind"] == "Service"
    ] == []


@pytest.mark.parametrize("extra", ["", "mgr.file(Path('/a'))", "from windvane import pki; pki.serve_provided(mgr)"])
def test_webhooks_without_a_certificate_get_a_warning(render, extra):
    render(extra=extra)
    assert "nothing gives the webhooks a certificate" in render.output.err


@pytest.mark.parametrize(
    "words",
    [
        "calico",
        "cloud-credentials",
        "cluster-proxy",
        "multicluster leader",
        "multicluster member",
        "vpc-resources --cluster-name=a",
        "vpc-resources --cluster-name=a --self-signed-webhooks",
        "vpc-resources --cluster-name=a --self-signed-webhooks=false",
    ],
)
def test_our_own_operators_get_no_warning(words, capsys):
    assert main(words.split()) == 0
    output = capsys.readouterr()
    assert only(load_yaml(output.out.encode(), "output"), "Deployment")
    assert output.err == ""


def test_a_variable_may_name_a_file_that_only_the_pod_has(render):
    extra = "mgr.deploy(env={'GREETING': '/pod/greeting'}); options.greeting and Path(options.greeting).read_text()"
    [container] = pod(render(extra=extra))["containers"]
    assert {"name": "GREETING", "value": "/pod/greeting"} in container["env"]


def test_it_is_deployed_where_it_is_configured_to_work(render):
    documents = render(extra="mgr.configure(namespace='prod')")
    assert only(documents, "Deployment")["metadata"]["namespace"] == "prod"


def test_a_relative_file_may_not_move_the_pod_away_from_a_relative_program(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "moved.py").write_text(OPERATOR.replace("EXTRA", "mgr.deploy(files={Path('a.yaml'): b''})"))
    with pytest.raises(Error, match="make their paths absolute"):
        main(["moved.py"])


def test_the_pod_gets_the_flags_and_variables_but_no_secret(render, monkeypatch):
    monkeypatch.setenv("GREETING", "y")
    monkeypatch.setenv("LAMP_TOKEN", "hunter2")
    [container] = pod(render("--greeting", "$(HOME)", before=["--image", "example.com/lamps:1"]))["containers"]
    assert container["image"] == "example.com/lamps:1"
    assert container["args"][1:] == ["--greeting", "$$(HOME)", "--health-probe-bind-address=:8081"]
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": 8081}
    assert container["env"][2:] == [{"name": "GREETING", "value": "y"}]
    assert "hunter2" not in render.output.out + render.output.err
    assert "LAMP_TOKEN holds a secret" in render.output.err


def test_deploy_shapes_the_deployment(render):
    documents = render(
        "--cert-dir=/certs",
        extra='mgr.elect(); mgr.deploy(name="bulbs", namespace="kube-system", service_account="sa", labels={"a": "b"}, '
        'host_network=True, user=None, tolerations=[core.Toleration(operator="Exists")], '
        'env={"T": core.EnvVarSource(secret_key_ref=core.SecretKeySelector(name="s", key="k"))})',
    )
    deployment, spec = only(documents, "Deployment"), pod(documents)
    [container] = spec["containers"]
    assert (deployment["metadata"]["namespace"], deployment["metadata"]["name"]) == ("kube-system", "bulbs")
    assert deployment["spec"]["selector"] == {"matchLabels": {"a": "b"}}
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}
    assert (spec["serviceAccountName"], spec["hostNetwork"]) == ("sa", True)
    assert spec["tolerations"] == [{"operator": "Exists"}]
    assert "runAsUser" not in spec["securityContext"]
    assert container["livenessProbe"]["httpGet"]["port"] == 29081
    assert container["env"][-1] == {"name": "T", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    assert [each["mountPath"] for each in container["volumeMounts"]] == ["/tmp", "/certs"]
    assert "Namespace" not in {each["kind"] for each in documents}


@pytest.mark.parametrize(
    ("flags", "options", "complaint"),
    [
        (["--token=hunter2"], {}, "--token holds a secret"),
        (["--greeting", "https://me:hunter2@example.com"], {}, "--greeting holds a secret"),
        ([], {"before": ["--namespace", "Not_Valid"]}, "the namespace 'Not_Valid'"),
        ([], {"extra": "mgr.deploy(replicas=2)"}, "2 replicas would all act at once"),
        ([], {"extra": "mgr.deploy(mounts=[core.VolumeMount(name='x', mount_path='/x')])"}, "the mount 'x'"),
        (["--health-probe-bind-address=localhost:1"], {}, "could not reach the probes"),
        (["--webhook-port=0"], {}, "could not reach the webhooks"),
        (["--cert-dir=certs"], {}, "absolute path"),
        (["--namespace=a"], {}, "--namespace goes before the operator"),
        ([], {"before": ["-n", "a"], "extra": "mgr.configure(namespace='b')"}, "works in the namespace b"),
        ([], {"extra": "mgr.validate(Lamp, '/check_Lamp')(check)"}, "lower-case letters"),
        ([], {"extra": "mgr.validate(Lamp, '/e', name='guard')(check)"}, "must be a domain"),
        ([], {"extra": "mgr.validate(Lamp, '/e', object_selector='a=b')(check)"}, "is a LabelSelector"),
        ([], {"extra": "mgr.validate(Lamp, '/e', labels={})(check)"}, "no option 'labels'"),
        ([], {"extra": "mgr.deploy(env={'PORT': 80})"}, "env PORT must be a str"),
        ([], {"extra": "mgr.deploy(strategy='Rolling')"}, "strategy must be"),
        ([], {"extra": "mgr.deploy(replicas=-1)"}, "replicas must be"),
        ([], {"extra": "mgr.deploy(files={'/a': b''})"}, "pathlib.Path"),
        ([], {"extra": "mgr.deploy(service='a'); mgr.deploy(service='b')"}, "both 'a' and 'b'"),
        ([], {"extra": "mgr.deploy(name='2fa')"}, "Service's name '2fa' must start with a letter"),
        ([], {"extra": "mgr.deploy(service_account='My Account')"}, "ServiceAccount's name 'My Account'"),
        ([], {"extra": "mgr.deploy(labels={'a b': 'c'})"}, "the label 'a b'"),
        ([], {"extra": "mgr.deploy(node_selector={'a': 1})"}, "value 1 must be a str"),
        ([], {"extra": "mgr.deploy(pod_annotations={'a': True})"}, "value True must be a str"),
        ([], {"extra": "mgr.deploy(cert_secret='TLS')"}, "the Secret 'TLS'"),
        ([], {"extra": "mgr.deploy(env={'A=B': ''})"}, "the variable 'A=B'"),
        ([], {"extra": "mgr.deploy(image_pull_secrets='one')"}, "takes a list"),
        ([], {"extra": "mgr.deploy(service_monitor=True)"}, "needs a metrics port"),
        ([], {"extra": "mgr.deploy(cert_manager=True, issues_certificate=True)"}, "certificate of its own"),
        ([], {"extra": "mgr.deploy(files={Path('/big'): bytes(2 << 20)})"}, "will not fit"),
        ([], {"extra": "Lamp.KIND.__dict__['plural'] = 'Lamps'"}, "the plural 'Lamps'"),
        ([], {"before": ["--image", "a b"]}, "the image 'a b'"),
        ([], {"before": ["--only", "crd"]}, "must be some of"),
        ([], {"before": ["--format", "helm"]}, "needs --output"),
        ([], {"before": ["--output", ""]}, "--output: it is empty"),
        (["--context=prod"], {}, "--context is for this machine"),
        (["--kubeconfig", __file__], {}, "a file on this machine"),
        ([], {"extra": "mgr.serve(':1', {'/n/{a': check})"}, "name each parameter"),
    ],
)
def test_what_could_not_work_or_would_leak_is_refused_before_any_output(render, capsys, flags, options, complaint):
    with pytest.raises(Error, match=complaint) as refusal:
        render(*flags, **options)
    assert "hunter2" not in str(refusal.value)
    assert capsys.readouterr().out == ""


def test_the_service_is_named_as_the_self_signed_certificate_is(render):
    documents = render(extra='from windvane import pki; pki.serve_self_signed(mgr, service="hooks")')
    assert only(documents, "Service")["metadata"]["name"] == "hooks"
    assert "warning" not in render.output.err


@pytest.mark.parametrize("crds", [False, True])
def test_a_conversion_webhook_that_nothing_would_trust_gets_a_warning(render, crds):
    setup = f"pki.serve_self_signed(mgr, service='hooks', crds={crds}); test_conversion.setup(mgr)"
    render(extra=f"from windvane import pki; from tests.manifests import test_conversion; {setup}")
    assert ("nothing puts a CA in the CRDs" in render.output.err) != crds


def test_only_the_parts_that_are_asked_for_are_printed(render):
    documents = render(before=["--only", "webhooks,CRDs"])
    assert [each["kind"][:8] for each in documents] == ["CustomRe", "Validati", "Validati", "Mutating"]


def shipped(documents):
    """The files that the pod gets, by their path there."""
    data, [container] = only(documents, "ConfigMap")["data"], pod(documents)["containers"]
    return {each["mountPath"]: data[each["subPath"]] for each in container["volumeMounts"] if "subPath" in each}


@pytest.mark.parametrize("spelling", ["--greeting=hello.txt", "--greeting ./hello.txt", "--greeting={}/hello.txt"])
def test_a_file_that_a_flag_names_is_refused_shipped_or_vouched_for(render, tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hello.txt").write_text("hi")
    flags = spelling.format(tmp_path).split()
    path = flags[-1].removeprefix("--greeting=")
    with pytest.raises(Error, match=r"--greeting names .*hello.txt.*--ship"):
        render(*flags)
    documents = render(*flags, before=["--ship", path])
    [(place, content)] = shipped(documents).items()
    assert content == "hi" and pod(documents)["containers"][0]["args"][len(flags)].endswith(place)
    assert pod(render(*flags, before=["--in-pod", path]))["containers"][0]["args"][1:-1] == flags


def test_a_file_of_the_system_is_left_to_the_pod(render):
    assert "--greeting=/etc/hosts" in pod(render("--greeting=/etc/hosts"))["containers"][0]["args"]


def test_a_private_key_is_never_shipped(render, tmp_path):
    (tmp_path / "key").write_text("-----BEGIN EC PRIVATE KEY-----\n")
    with pytest.raises(Error, match="holds credentials"):
        render(before=["--ship", str(tmp_path / "key")])


def test_a_variable_that_names_a_file_here_is_left_out_aloud(render, monkeypatch):
    monkeypatch.setenv("GREETING", __file__)
    assert "GREETING" not in str(render())
    assert "GREETING is left out" in render.output.err


def test_the_instance_limits_are_shipped_or_their_absence_is_told(tmp_path, capsys):
    words = ["vpc-resources", "--cluster-name=lab", f"--instance-limits-file={tmp_path / 'limits.csv'}"]
    assert main(words) == 0
    assert "limits.csv', which nothing here puts in the pod" in capsys.readouterr().err.replace('"', "'")
    (tmp_path / "limits.csv").write_text("z9.large")
    assert main(words) == 0
    assert shipped(load_yaml(capsys.readouterr().out.encode(), "output")) == {str(tmp_path / "limits.csv"): "z9.large"}
