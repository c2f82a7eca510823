"""The verdicts. They rest on what the server holds and what the relays saw, not on the runtime's own account."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from soak.jobs import BEGAN, DURATION, FINALIZER, RENEW_DEADLINE
from windvane.testing import Request

Span = tuple[float, float]

_MARGIN = DURATION - RENEW_DEADLINE
_WORKERS = 8


@dataclass
class Verdict:
    name: str
    summary: str = ""
    failures: list[str] = field(default_factory=list)


def differences(jobs: Sequence[Any], maps: Sequence[Any]) -> list[str]:
    """How one namespace differs from what its Jobs ask for."""
    found, wanted = [], []
    sources = {each["metadata"]["name"]: each["data"]["value"] for each in maps if _role(each) == "source"}
    follows = {each["metadata"]["name"]: each["metadata"].get("labels", {}).get("follows") for each in maps}
    for job in jobs:
        meta, spec, status = job["metadata"], job["spec"], job.get("status", {})
        if "deletionTimestamp" in meta or meta.get("finalizers") != [FINALIZER]:
            found.append(f"{meta['name']} is still being deleted, or lacks its finalizer")
        ready = [(each["type"], each["status"]) for each in status.get("conditions", ())] == [("Ready", "True")]
        if not ready or status.get("observedGeneration") != meta["generation"]:
            found.append(f"{meta['name']} is not Ready at generation {meta['generation']}")
        followers = sorted(name for name, leader in follows.items() if leader == spec["source"])
        value = "+".join([sources.get(spec["source"], "none"), *followers])
        summary = {"parts": ",".join(spec["parts"]), "value": value}
        wanted.append(f"summary {meta['name']} {summary} of {[meta['uid']]}")
        wanted += [f"part {part}- { ({'part': part}) } of {[meta['uid']]}" for part in spec["parts"]]
    held = Counter(_describe(each) for each in maps if _role(each) != "source")
    return (
        found
        + [f"no {each}" for each in Counter(wanted) - held]
        + [f"a stray {each}" for each in held - Counter(wanted)]
    )


def wrong_answer(answer: str, maps: Sequence[Any]) -> list[str]:
    """How the webhook's account of the sources differs from them."""
    values = sorted(each["data"]["value"] for each in maps if _role(each) == "source")
    return [] if answer.endswith(f"the sources are {values}") else [f"the webhook should name {values}: {answer}"]


def _role(config_map: Any) -> object:
    return config_map["metadata"].get("labels", {}).get("role")


def _describe(config_map: Any) -> str:
    meta, data = config_map["metadata"], dict(sorted(config_map.get("data", {}).items()))
    owners = [each["uid"] for each in meta.get("ownerReferences", ())]
    return f"{_role(config_map)} {meta.get('generateName', meta['name'])} {data} of {owners}"


class Fencing(NamedTuple):
    writes: int
    terms: int
    late: list[Request]
    """Writes that came after a lapse, and may have passed the fence before it."""
    breaches: list[str]


def fencing(requests: Iterable[Request], pauses: Sequence[Span]) -> Fencing:
    """Judges one replica's writes against its own renewals. `pauses` are when it, or its relay, did not run.

    A renewal reaches the relay after it was sent, so the lease has surely lapsed one deadline after that. A create
    bears a time from before its fence: if that is past the lapse, the fence let it through, and nothing excuses it.
    Any other write is known only by its arrival. It is a breach if a standby could be leading by then, not counting
    a pause that began while the write could still have been on its way. Each worker has one write on its way at most.
    """
    overdue: Counter[float] = Counter()
    writes, terms, late, breaches = 0, 0, [], []
    lapse = -math.inf
    attempts: dict[float, float] = {}
    for request in requests:
        if request.method == "GET":
            continue
        if "/leases" in request.path:
            if request.status in (200, 201):
                terms += lapse < request.time
                renewed = request.time + RENEW_DEADLINE
                lapse = renewed if request.json()["spec"]["holderIdentity"] else min(lapse, request.time)
            continue
        writes += 1
        began = -math.inf
        if request.method == "POST":
            stamp = float(request.json()["metadata"]["annotations"][BEGAN])
            began, attempts[stamp] = attempts.get(stamp, stamp), request.time  # a retry follows the attempt before it
        if request.time <= lapse:
            continue
        latest = lapse + _MARGIN
        for start, end in sorted(pauses):
            if start <= latest:
                latest = max(latest, end + _MARGIN)
        overdue[lapse] += 1
        if began > lapse:
            breaches.append(f"{request.method} {request.path} began {began - lapse:.3f} s after the lease had lapsed")
        elif request.time > latest:
            breaches.append(f"{request.method} {request.path} came {request.time - lapse:.1f} s after it had lapsed")
        elif overdue[lapse] > _WORKERS:
            breaches.append(f"{request.method} {request.path} was write {overdue[lapse]} after one lapse")
        else:
            late.append(request)
    return Fencing(writes, terms, late, breaches)


def one_leader(requests: Iterable[Request]) -> Verdict:
    """From both replicas' requests: the lease passes on only when it was released, or has stood for its duration."""
    holder, renewed, changes, failures = "", -math.inf, 0, []
    writes = (each for each in requests if each.method != "GET" and "/leases" in each.path)
    for request in sorted(writes, key=lambda each: each.time):
        claimant = request.json()["spec"]["holderIdentity"]
        if not claimant and request.status in (None, 200):  # an unanswered release may have landed
            holder = ""
        elif request.status in (200, 201):
            if holder not in ("", claimant) and request.time - renewed < DURATION:
                failures.append(f"{claimant} took the lease {request.time - renewed:.1f} s after {holder} renewed it")
            changes += claimant != holder
            holder, renewed = claimant, request.time
    return Verdict("one leader", f"the lease was taken {changes} times", failures)


def created_once(requests: Sequence[Request], remaining: Iterable[str], late: Sequence[Request]) -> Verdict:
    """Each part that ever existed is either among the names `remaining`, or was named in a delete.

    A create that was still on its way when its sender gave up, or lost the lease, can land after the next attempt.
    Each such create excuses one twin. One that the server had answered, even if the answer was then lost, does not.
    """
    names: dict[str, set[str]] = defaultdict(set)
    deleted = (each.path.rpartition("/")[2] for each in requests if each.method == "DELETE")
    for name in (*remaining, *deleted):
        if match := re.fullmatch(r"(.+-part-\d+)-\w+", name):
            names[match[1]].add(name)
    creates = (each for each in requests if each.method == "POST" and each.path.endswith("/configmaps"))
    adrift = Counter(each.json()["data"]["part"] for each in creates if each.status is None or each in late)
    twins = {part: made for part, made in names.items() if len(made) > 1}
    failures = [f"{part} became {sorted(made)}" for part, made in twins.items() if len(made) > 1 + adrift[part]]
    summary = f"{len(names)} parts; {len(twins) - len(failures)} twins from {adrift.total()} creates left in flight"
    return Verdict("created once", summary, failures)


class Weight(NamedTuple):
    blocks: float
    resident: float
    descriptors: float
    runs: float


# What may be gained whatever the length of the run: even the lowest reading has some work in hand.
_SLACK = Weight(blocks=2500, resident=6 << 20, descriptors=12, runs=math.inf)


def flat_memory(weights: Sequence[Weight]) -> Verdict:
    """Compares the lowest readings in the second and the last quarter of one process's life. Peaks are work in hand."""
    quarter = len(weights) // 4
    if quarter < 2:
        return Verdict("flat memory", failures=[f"only {len(weights)} readings"])
    early, final = (
        Weight(*map(min, zip(*part, strict=True))) for part in (weights[quarter : 2 * quarter], weights[-quarter:])
    )
    summary = (
        f"over {final.runs - early.runs:.0f} reconciles: {early.blocks:.0f} to {final.blocks:.0f} heap blocks, "
        f"{early.resident / 2**20:.1f} to {final.resident / 2**20:.1f} MiB resident, "
        f"{early.descriptors:.0f} to {final.descriptors:.0f} descriptors"
    )
    grown = zip(Weight._fields, early, final, _SLACK, strict=True)
    failures = [f"{name} grew by {new - old:.0f}, above {most}" for name, old, new, most in grown if new - old > most]
    return Verdict("flat memory", summary, failures)


def conduct(name: str, output: str, exits: Sequence[int], *, kills: int, stops: int) -> list[str]:
    """A fault is a line without a traceback, and only a signal or a lost lease ends a process."""
    lines = output.splitlines()
    failures = [f"{name} logged {line[:1500]}" for line in lines if "Traceback" in line]
    losses = sum('"error"' in line and '"lost the lease' in line for line in lines)
    # SIGTERM kills a process that has yet to set up its handler.
    if Counter(0 if status == -15 else status for status in exits) - Counter({1: losses, -9: kills, 0: stops}):
        failures.append(f"{name} had {losses} lost leases, {kills} kills and {stops} stops, but exits {list(exits)}")
    return failures
