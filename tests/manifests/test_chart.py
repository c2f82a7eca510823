"""Charts and bases, as the real helm and kustomize read them."""

import json
import secrets
import subprocess
import sys

import pytest

from e2e.tools import tool
from tests.manifests.test_manifests import OPERATOR, only, pod
from windvane._base.errors import Error
from windvane._base.yaml import load_yaml
from windvane._cli.manifests import main

AWKWARD = '{{ fail "run" }} {{{ <no value> }}\n---\nrules: []\n\n'
SETUP = (
    "mgr.elect(); mgr.configure(metrics=':8080'); "
    f"mgr.deploy(files={{Path('/a'): {AWKWARD.encode()!r}, Path('/b'): b'x\\n'}}, "
    "env={'HOME_IS': '{' + mgr.namespace + '}', 'B': '{{ .Values }}'})"
)


class Project:
    def __init__(self, folder, capsys):
        self.folder, self.capsys, self.output = folder, capsys, folder / "out"

    def manifests(self, *options, extra=SETUP, flags=()):
        """Every program is called op.py in what this returns, though each is a module of its own."""
        name = f"op_{secrets.token_hex(4)}"
        (self.folder / f"{name}.py").write_text(OPERATOR.replace("EXTRA", extra))
        self.names = [*getattr(self, "names", ()), name]
        assert main([*options, str(self.folder / f"{name}.py"), *flags]) == 0
        return self.documents(self.capsys.readouterr().out)

    def write(self, form="helm", *options, **setup):
        self.manifests("--format", form, "--output", str(self.output), *options, **setup)

    def run(self, program, *words):
        home = {"HOME": str(self.folder), "KUBECONFIG": str(self.folder / "none")}
        done = subprocess.run([tool(program), *map(str, words)], env=home, capture_output=True, text=True)
        if done.returncode:
            raise Error(done.stdout + done.stderr)
        return done.stdout

    def template(self, namespace, **values):
        (self.folder / "values.json").write_text(json.dumps(values))
        words = ["template", "one", self.output, "--namespace", namespace, "-f", self.folder / "values.json"]
        return self.documents(self.run("helm", *words))

    def documents(self, text):
        for name in self.names:
            text = text.replace(name, "op")
        return [each for each in load_yaml(text.encode(), "output") if each]


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    return Project(tmp_path, capsys)


def meaning(documents):
    """Less what a chart rightly does otherwise: the Namespace, the CRDs' annotation, and the order of rules."""
    found = {}
    for each in (each for each in documents if each["kind"] != "Namespace"):
        if each["kind"] == "CustomResourceDefinition":
            each["metadata"].pop("annotations", None)
        if "rules" in each:
            each["rules"] = {
                (verb, thing, *rule.get("apiGroups", ()), *rule.get("resourceNames", ()))
                for rule in each["rules"]
                for verb in rule["verbs"]
                for thing in rule.get("resources") or rule["nonResourceURLs"]
            }
        assert (
            found.setdefault((each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]), each) is each
        )
    return found


def test_a_chart_gives_what_is_printed_in_any_namespace_and_keeps_text_as_text(project):
    project.write()
    project.run("helm", "lint", "--strict", project.output)
    for namespace in ("shop", "kube-public", "123", "true"):  # the second has a Role of its own too
        documents = project.template(namespace)
        assert only(documents, "ConfigMap")["data"] == {"file-0": AWKWARD, "file-1": "x\n"}
        assert meaning(documents) == meaning(project.manifests("--namespace", namespace))


@pytest.mark.parametrize("issuer", [True, {"kind": "ClusterIssuer", "name": "ours"}])
def test_each_value_does_what_its_option_of_deploy_does(project, issuer):
    term = {"weight": 1, "podAffinityTerm": {"topologyKey": "rack"}}
    affinity = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    wishes = f"""{SETUP}; mgr.deploy(image="example.com:5000/lamps:1234567", replicas=3, image_pull_secrets=["pull"],
        service_account_annotations={{"role": "arn:a"}}, pod_annotations={{"a": "1"}}, node_selector={{"b": "true"}},
        resources=core.ResourceRequirements(requests={{"cpu": "50m", "memory": "1Gi"}}),
        tolerations=[core.Toleration(operator="Exists")], affinity=wv.from_json({affinity}, core.Affinity),
        watch_namespaces=["1", "kube-public", "shop"], service_monitor=True, cert_manager={issuer})"""
    printed = meaning(project.manifests("--namespace", "shop", extra=wishes))
    assert {"PodDisruptionBudget", "ServiceMonitor", "Certificate"} <= {kind for kind, _, _ in printed}
    assert {namespace for kind, namespace, _ in printed if kind == "Role"} == {"1", "kube-public", "shop"}

    project.write(extra=wishes)
    assert meaning(project.template("shop")) == printed

    project.write()
    values = {
        "image": {"repository": "example.com:5000/lamps", "tag": 1234567},
        "replicaCount": 3,
        "imagePullSecrets": [{"name": "pull"}],
        "serviceAccount": {"annotations": {"role": "arn:a"}},
        "podAnnotations": {"a": "1"},
        "nodeSelector": {"b": "true"},
        "resources": {"requests": {"memory": "1Gi"}},
        "tolerations": [{"operator": "Exists"}],
        "affinity": affinity,
        "watchNamespaces": [1, "kube-public", "shop"],
        "serviceMonitor": {"enabled": True},
        "certManager": {"enabled": True, "issuerRef": {} if issuer is True else issuer},
    }
    assert meaning(project.template("shop", **values)) == printed


def test_the_command_line_gives_defaults_that_values_overrule(project):
    image = f"example.com/lamps@sha256:{'a' * 64}"
    project.write("helm", "--image", image, flags=["--watch-namespaces", "a", "--greeting", "hi"])
    for values, watched in (({}, ["--watch-namespaces=a"]), ({"watchNamespaces": []}, [])):
        [container] = pod(project.template("shop", **values))["containers"]
        assert (container["image"], container["args"][1:-1]) == (image, ["--greeting=hi", *watched])
        assert "imagePullPolicy" not in container
    assert pod(project.template("shop", image={"pullPolicy": "Never"}))["containers"][0]["imagePullPolicy"] == "Never"


@pytest.mark.parametrize(
    ("extra", "values", "complaint"),
    [
        ("", {"replicaCount": 2}, "would all act at once"),
        ("", {"replicaCount": "two"}, "whole number"),
        ("", {"image": {"tag": 1.10}}, "in quotes"),
        ("", {"image": {"repository": ""}}, "repository is empty"),
        ("", {"watchNamespaces": [""]}, "list of names"),  # as from --set watchNamespaces={}
        ("", {"watchNamespaces": "a,b"}, "list of names"),
        ("", {"serviceMonitor": {"enabled": True}}, "needs a metrics port"),
        ("mgr.deploy(issues_certificate=True)", {"certManager": {"enabled": True}}, "certificate of its own"),
        ("mgr.configure(namespace='prod')", {}, "only in the namespace prod"),
        ("mgr.deploy(env={'A': mgr.namespace.upper()})", {}, "only in the namespace default"),
    ],
)
def test_a_release_that_could_not_work_fails_and_says_why(project, extra, values, complaint):
    project.write(extra=extra)
    with pytest.raises(Error, match=complaint):
        project.template("shop", **values)


@pytest.mark.parametrize(
    "words", ["calico", "cloud-credentials", "cluster-proxy", "multicluster leader", "vpc-resources --cluster-name=a"]
)
def test_our_own_operators_have_charts_for_any_namespace(project, words, capsys):
    project.names = []
    assert main(["--format", "helm", "--output", str(project.output), *words.split()]) == 0
    assert main(["--namespace", "elsewhere", *words.split()]) == 0
    printed = capsys.readouterr()
    assert printed.err == ""
    assert meaning(project.template("elsewhere")) == meaning(project.documents(printed.out))


async def test_helm_upgrades_the_crds_and_leaves_them(project, plane):
    namespace, path = await plane.namespace(), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
    helm = ["helm", "--kubeconfig", plane.kubeconfig, "--namespace", namespace]
    for names in (["lm"], ["lm", "lp"]):
        extra = f"{SETUP}; Lamp.KIND.__dict__.update(api_version='chart.example.com/v1', short_names={names})"
        project.write(extra=extra)
        project.run(*helm, "upgrade", "--install", "one", project.output, "--set", "replicaCount=2")
    project.run(*helm, "uninstall", "one")
    assert (await plane.request("GET", f"{path}lamps.chart.example.com"))["spec"]["names"]["shortNames"] == names
    assert (await plane.request("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments"))["items"] == []
    with pytest.raises(Error, match="cannot be imported"):
        project.run(*helm, "install", "two", project.output)
    project.run(*helm, "install", "two", project.output, "--take-ownership")
    project.run(*helm, "uninstall", "two")


def test_a_base_builds_to_what_is_printed(project):
    project.write("kustomize", "--namespace", "shop")
    built = project.documents(project.run("kustomize", "build", project.output))
    assert only(built, "Namespace") and meaning(built) == meaning(project.manifests("--namespace", "shop"))


def test_check_finds_a_stale_copy_and_writing_spares_other_files(tmp_path):
    def manifests(*options, flags=()):
        return main(["--format", "helm", "--output", str(tmp_path), *options, "cluster-proxy", *flags])

    with pytest.raises(Error, match=r"stale in Chart\.yaml"):
        manifests("--check")
    assert list(tmp_path.iterdir()) == []
    manifests()
    (mine := tmp_path / "templates/mine.yaml").write_text("# mine")
    (values := tmp_path / "values.yaml").write_bytes(b"\xef\xbb\xbf" + values.read_bytes().replace(b"\n", b"\r\n"))
    assert manifests("--check") == 0
    with pytest.raises(Error, match=r"stale in templates/deployment\.yaml:"):
        manifests("--check", flags=["--log-level=debug"])
    with pytest.raises(Error, match=r"templates/rbac\.yaml"):
        manifests("--check", "--only", "crds")

    manifests("--only", "crds")
    assert mine.exists() and not (tmp_path / "templates/rbac.yaml").exists()
    values.write_text("mine: true")
    with pytest.raises(Error, match=r"has its own values\.yaml"):
        manifests()
    assert values.read_text() == "mine: true" and not (tmp_path / "templates/rbac.yaml").exists()


def test_labels_and_annotations_are_text_however_they_are_given(project):
    project.write(extra=f"{SETUP}; mgr.deploy(pod_annotations={{'a': {AWKWARD!r}, 'b': '\\n'}})")
    given = {"port": 8080, "scrape": True, "id": 123456789012, "empty": "", "unset": None}
    texts = {"port": "8080", "scrape": "true", "id": "123456789012", "empty": ""}
    values = {"serviceAccount": {"annotations": given}, "serviceMonitor": {"enabled": True, "labels": given}}
    documents = project.template("shop", podAnnotations=given, nodeSelector=given, **values)
    annotations = only(documents, "Deployment")["spec"]["template"]["metadata"]["annotations"]
    assert annotations == texts | {"a": AWKWARD, "b": "\n"}
    assert pod(documents)["nodeSelector"] == only(documents, "ServiceAccount")["metadata"]["annotations"] == texts
    assert only(documents, "ServiceMonitor")["metadata"]["labels"] == texts | {"app.kubernetes.io/name": "lamps"}
    assert project.template("shop", watchNamespaces=None) == project.template("shop")
