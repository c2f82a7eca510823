"""The operator's Deployment and Service."""

import base64
import hashlib
import itertools
import math
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from windvane._base.address import Address, is_loopback
from windvane._base.errors import Error
from windvane._manifests.names import Names
from windvane._manifests.webhooks import SERVICE_PORT
from windvane._model.codec import to_json
from windvane._model.drafts import Json
from windvane._plan.plan import Plan

_USER = 65532  # "nonroot" in distroless images
_DEFAULT_CERT_DIR = "/tmp/k8s-webhook-server/serving-certs"
_WORKING_DIR = "/etc/windvane"  # where a file with a relative path goes
_SPREAD_OVER = ("kubernetes.io/hostname", "topology.kubernetes.io/zone")

SOLITARY = "would all act at once: call mgr.elect, or pass --leader-elect"


def solitary(plan: Plan) -> bool:
    """Whether it is safe only as one replica."""
    return plan.election is None and plan.has_leader_work


def deployment(plan: Plan, *, image: str, argv: Sequence[str], env: Mapping[str, str]) -> Json:
    """`argv` follows `windvane run`. Raises `Error` for a shape that could not work."""
    names, wishes = Names.of(plan), plan.deployment
    replicas, host_network = wishes.get("replicas", 1), wishes.get("host_network", False)
    if replicas > 1 and solitary(plan):
        raise Error(f"{replicas} replicas {SOLITARY}")
    # A rolling update runs two at once. That takes an election, and on the host's network a second node.
    strategy = wishes.get("strategy", "RollingUpdate" if plan.election and not host_network else "Recreate")
    user = wishes.get("user", _USER)
    volumes, mounts = _volumes(plan)
    selector = {"matchLabels": names.selector}
    pod = {
        "serviceAccountName": names.account,
        "imagePullSecrets": [{"name": name} for name in wishes.get("image_pull_secrets", ())],
        "hostNetwork": host_network or None,
        "priorityClassName": wishes.get("priority_class"),
        "nodeSelector": wishes.get("node_selector"),
        "tolerations": wishes.get("tolerations"),
        "affinity": wishes.get("affinity"),
        # Whatever the count, since it may be scaled later. A preference, so a small cluster still runs them all.
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
            for key in _SPREAD_OVER
        ],
        "enableServiceLinks": False,  # their variables could be taken for the operator's own
        "terminationGracePeriodSeconds": math.ceil(plan.settings.grace) + 10,  # the lease is released after the drain
        "securityContext": {
            "runAsNonRoot": user != 0,
            **({} if user is None else dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), user)),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(plan, image, argv, env) | {"volumeMounts": mounts}],
        "volumes": volumes,
    }
    metadata = _present({"labels": names.labels, "annotations": dict(wishes.get("pod_annotations", {}))})
    template = {"metadata": metadata, "spec": _present(pod)}
    spec = {"replicas": replicas, "strategy": {"type": strategy}, "selector": selector, "template": template}
    return names.object("apps/v1", "Deployment", names.deployment, names.namespace, spec=spec)


def service(plan: Plan) -> Json | None:
    """For the webhooks and the metrics. The operator's other ports stay off it."""
    names, ports = Names.of(plan), _ports(plan, plan.settings.probes)
    exposed = [
        {"name": name, "port": SERVICE_PORT if name == "webhooks" else ports[name], "targetPort": name}
        for name in ("webhooks", "metrics")
        if name in ports
    ]
    spec = {"selector": names.selector, "ports": exposed}
    return names.object("v1", "Service", names.service, names.namespace, spec=spec) if exposed else None


def files(plan: Plan) -> Json | None:
    """The ConfigMap of the operator's files. Its name follows its content, so that a change rolls the pods."""
    names, contents = Names.of(plan), plan.deployment.get("files", {}).values()
    document: Json = {}
    for number, content in enumerate(contents):
        try:
            part, text = "data", content.decode()
        except UnicodeDecodeError:
            part, text = "binaryData", base64.b64encode(content).decode()
        document.setdefault(part, {})[f"file-{number}"] = text
    name = f"{names.deployment}-{hashlib.sha256(repr(document).encode()).hexdigest()[:10]}"
    return names.object("v1", "ConfigMap", name, names.namespace, **document) if document else None


def mounts_certificates(plan: Plan) -> bool:
    """Whether one of the operator's own mounts is at, above or inside the certificate folder."""
    folder = PurePosixPath(str(plan.settings.cert_dir or _DEFAULT_CERT_DIR))
    paths = [PurePosixPath(each["mountPath"]) for each in to_json(list(plan.deployment.get("mounts", ())))]
    return any(folder.is_relative_to(path) or path.is_relative_to(folder) for path in paths)


def _present(fields: Mapping[str, object]) -> Json:
    document: Json = to_json({key: value for key, value in fields.items() if value not in (None, [], (), {})})
    return document


def _literal(text: str) -> str:
    return text.replace("$", "$$")  # or the kubelet would expand $(NAME)


def _container(plan: Plan, image: str, argv: Sequence[str], env: Mapping[str, str]) -> Json:
    wishes, address = plan.deployment, plan.settings.probes
    args = [_literal(word) for word in (argv[:-1] if list(argv[-1:]) == ["--"] else argv)]
    if address is None and plan.flags.probes is None:
        # On a node, the usual port is likely to be taken.
        first = 29081 if wishes.get("host_network") else 8081
        address = ("", next(port for port in itertools.count(first) if port not in _ports(plan, None).values()))
        args.append(f"--health-probe-bind-address=:{address[1]}")
    probes = {} if address is None else _probes(plan, address)
    variables: dict[str, object] = {
        "POD_NAME": {"fieldRef": {"fieldPath": "metadata.name"}},
        "POD_NAMESPACE": {"fieldRef": {"fieldPath": "metadata.namespace"}},
        **{name: _literal(value) for name, value in env.items()},
        **wishes.get("env", {}),
    }
    confined = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    container = {
        "name": "manager",
        "image": image,
        "command": ["windvane", "run"],
        "args": args,
        "workingDir": None if all(path.is_absolute() for path in wishes.get("files", ())) else _WORKING_DIR,
        "env": [{"name": name, "value" if isinstance(it, str) else "valueFrom": it} for name, it in variables.items()],
        "ports": [{"name": name, "containerPort": port} for name, port in _ports(plan, address).items()],
        **probes,
        "resources": wishes.get("resources", {"requests": {"cpu": "50m", "memory": "64Mi"}}),
        "securityContext": confined,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return _present(container)


def _ports(plan: Plan, probes: Address | None) -> dict[str, int]:
    """Those that can be reached from outside the pod, each once."""
    webhooks = plan.webhook_address
    if webhooks is not None and (is_loopback(webhooks[0]) or not webhooks[1]):
        raise Error("the API server could not reach the webhooks: they need a fixed port that is not on loopback")
    addresses = {"webhooks": webhooks, "metrics": plan.settings.metrics, "probes": probes}
    addresses |= {f"http-{server.address[1]}": server.address for server in plan.servers}
    ports: dict[str, int] = {}
    for name, address in addresses.items():
        if address is not None and address[1] and not is_loopback(address[0]) and address[1] not in ports.values():
            ports[name] = address[1]
    return ports


def _probes(plan: Plan, address: Address) -> dict[str, object]:
    host, port = address
    if not port or (is_loopback(address[0]) and not plan.deployment.get("host_network")):
        raise Error("the kubelet could not reach the probes: pass --health-probe-bind-address=:PORT")

    def probe(path: str, period: int, failures: int) -> Json:
        get = {"path": path, "port": port, **({"host": host} if is_loopback(address[0]) else {})}
        return {"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

    ready = probe("/readyz", 5, 3)
    if plan.conversions:
        # /readyz waits for the caches, which wait for a conversion through the Service. A Service that published
        # pods which are not ready would break that circle too, but would never let go of one that is leaving.
        ready = {"tcpSocket": {"port": "webhooks"}} | {key: ready[key] for key in ready if key != "httpGet"}
    return {
        "startupProbe": probe("/healthz", 2, 60),
        "livenessProbe": probe("/healthz", 10, 3),
        "readinessProbe": ready,
    }


def _volumes(plan: Plan) -> tuple[list[Json], list[Json]]:
    """The operator's own, and one for each folder that the runtime writes to: the root filesystem is read-only."""
    volumes: list[Json] = to_json(list(plan.deployment.get("volumes", ())))
    mounts: list[Json] = to_json(list(plan.deployment.get("mounts", ())))
    for mount in mounts:
        if not any(volume.get("name") == mount.get("name") for volume in volumes) or "mountPath" not in mount:
            raise Error(f"deploy: the mount {mount.get('name', '')!r} needs a mount_path, and a volume of that name")

    def add(name: str, folder: object, source: Json | None = None) -> None:
        path = PurePosixPath(str(folder))
        if not path.is_absolute():
            raise Error(f"a pod needs an absolute path for its {name} folder, not {folder}")
        if source or not any(path.is_relative_to(mount["mountPath"]) for mount in mounts):
            volumes.append({"name": f"windvane-{name}", **(source or {"emptyDir": {}})})
            mounts.append({"name": f"windvane-{name}", "mountPath": str(path)})

    if (config_map := files(plan)) is not None:
        volumes.append({"name": "windvane-files", "configMap": {"name": config_map["metadata"]["name"]}})
        for number, file in enumerate(plan.deployment["files"]):
            place = posixpath.normpath(posixpath.join(_WORKING_DIR, file.as_posix()))
            mounts.append({"name": "windvane-files", "mountPath": place, "subPath": f"file-{number}", "readOnly": True})
    add("tmp", "/tmp")
    if plan.webhook_address:
        source = {"secret": {"secretName": secret}} if (secret := plan.deployment.get("cert_secret")) else None
        add("certs", plan.settings.cert_dir or _DEFAULT_CERT_DIR, source)
    if plan.settings.log_file and plan.settings.log_file not in ("stderr", "stdout"):
        add("logs", PurePosixPath(plan.settings.log_file).parent)
    return volumes, mounts
