"""Lays out the API reference: an index, and a page for each task. `public_api.py` writes it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple


class Member(NamedTuple):
    name: str
    signatures: list[str]
    text: str
    promises: list[str]


class Task(NamedTuple):
    title: str
    guide: str  # the page that teaches it, with examples
    names: str  # a class brings its members, but for those that another task names


_TASKS = {
    "operator": Task(
        "Declare and run an operator",
        "[Tutorial](../tutorial.md)",
        "Operator Manager Flag Timeouts run parse_duration typing.Dialect",
    ),
    "models": Task(
        "Describe objects",
        "[Models](../models.md)",
        "Resource Model Kind Meta Key Schema field replace from_json to_json load_yaml parse_quantity is_dns_label "
        "is_dns_subdomain kinds.meta_v1.LabelSelector typing.Labels typing.Fields",
    ),
    "objects": Task(
        "Read and write objects",
        "[Operators and handles](../concepts.md) and [Writing objects](../writing.md)",
        "Manager.cache Manager.api Manager.documents Cache Index Api Completed Documents Manager.get_path typing.Verb",
    ),
    "controllers": Task(
        "Reconcile",
        "[Children](../children.md) and [Keys and controllers](../controllers.md)",
        "Manager.reconciler Manager.controller Manager.singleton Manager.task Manager.startup Manager.now Keys "
        "Controller Requeue Waiting is_ready typing.Handler typing.On",
    ),
    "status": Task(
        "Report status, Events and metrics",
        "[Conditions](../conditions.md) and [Debugging](../debugging.md)",
        "Condition find_condition set_condition on_failure Manager.events Events Manager.metrics Manager.serve_metrics "
        "Manager.check Manager.serve LogOnce typing.ConditionStatus",
    ),
    "outside": Task(
        "Reach other clusters and outside systems",
        "[Outside systems](../outside-systems.md) and [Several clusters](../several-clusters.md)",
        "connect Client Connection Manager.mount Manager.unmount Manager.permit_mount Manager.fence Manager.table "
        "Manager.file Table RateLimiter backoff",
    ),
    "webhooks": Task(
        "Serve webhooks and make certificates",
        "[Webhooks](../webhooks.md)",
        "Manager.validate Manager.mutate Manager.convert Review Denied Manager.cert_dir typing.Registration pki",
    ),
    "deploying": Task(
        "Deploy", "[Shipping](../deploying.md)", "Manager.deploy Manager.elect Manager.permit typing.Deployment"
    ),
    "errors": Task("Handle errors", "[Reliability](../reliability.md)", "Error Terminal ApiError NotFound Conflict"),
    "testing": Task("Test", "[Testing](../testing.md)", "testing.Plane testing.Running testing.Process testing"),
}
# A type alias has no docstring.
_ALIASES = {
    "pki.Usage": "Which end of a TLS connection a certificate is for.",
    "testing.Json": "An object as decoded JSON.",
    "testing.Manifests": "What `Plane.apply` takes: an object, the path of a file or a folder, or several of these.",
    "typing.ConditionStatus": "The status of a `Condition`. Only a type checker enforces it.",
    "typing.Dialect": "The syntax of an operator's flags: that of kubectl, or that of Go's `flag` package.",
    "typing.Fields": "A field selector, as text such as `spec.nodeName=a`, or as the fields that must be equal.",
    "typing.Handler": "A reconciler, or the clean-up of a finalizer.",
    "typing.Labels": "A label selector, as text such as `app=web,tier!=db`, as required labels, or as a model.",
    "typing.On": "Where work runs: on the leader, on every replica, or on the replica that holds the key's shard.",
    "typing.Verb": "What a handle may do. At run time, any other `SUBRESOURCE:VERB` is accepted too.",
}
_PLACES = {name: (page, rank) for page, task in _TASKS.items() for rank, name in enumerate(task.names.split())}


def pages(public: Mapping[str, Sequence[Member]]) -> dict[str, str]:
    """Each page's text, by its path under docs/. `public` has each module's members."""
    placed: dict[str, list[tuple[int, str, Member]]] = {page: [] for page in _TASKS}
    for module, members in public.items():
        for member in members:
            name = f"{module}.{member.name}".removeprefix("windvane.")
            page, rank = _place(name)
            placed[page].append((rank, name, member))
    ordered = {page: [each[1:] for each in sorted(found, key=lambda each: each[0])] for page, found in placed.items()}
    texts = {f"reference/{page}.md": _page(_TASKS[page], members) for page, members in ordered.items()}
    return {path: "\n".join(lines) + "\n" for path, lines in {"api.md": _index(ordered), **texts}.items()}


def _place(name: str) -> tuple[str, int]:
    for end in range(name.count(".") + 1, 0, -1):
        if (holder := ".".join(name.split(".")[:end])) in _PLACES:
            return _PLACES[holder]
    raise SystemExit(f"{name} is on no page of the reference: add it to a task in scripts/reference.py")


def _is_entry(name: str) -> bool:
    """Whether it stands by itself on its page, and not under its class."""
    return name in _PLACES or "." not in re.sub(r"^(pki|testing|typing)\.", "", name)


def _index(ordered: Mapping[str, Sequence[tuple[str, Member]]]) -> Iterator[str]:
    yield from (
        "# API reference",
        "",
        "Every public name, grouped by task. Each is in the package `windvane`, and durations are in seconds.",
        "The models in `windvane.kinds` are described in [Models](models.md), and the flags in",
        "[Command line](command-line.md). Names that start with an underscore are private, as is `windvane.operators`.",
        "`python scripts/public_api.py` makes these pages from the docstrings.",
        "",
        "| To | Use |",
        "|---|---|",
    )
    for page, members in ordered.items():
        names = ", ".join(f"`{name}`" for name, _ in members if _is_entry(name))
        yield f"| [{_TASKS[page].title}](reference/{page}.md) | {names} |"


def _page(task: Task, members: Sequence[tuple[str, Member]]) -> Iterator[str]:
    yield from (f"# {task.title}", "", f"Part of the [API reference](../api.md). For examples, see {task.guide}.")
    for name, member in members:
        yield from ("", f"{'##' if _is_entry(name) else '###'} `{name}`")
        if member.signatures:
            yield from ("", "```python", *member.signatures, "```")
        if text := member.text or _ALIASES.get(name):
            yield from ("", text)
        else:
            raise SystemExit(f"{name} has no docstring")
