"""Namespaces and service accounts as the specs of Calico profiles. No I/O."""

import windvane as wv
from windvane.operators.calico.values import Json, without_empty


def namespace_spec(namespace: wv.Resource, problems: list[str]) -> Json:
    allow = [{"action": "Allow"}]
    return {"ingress": allow, "egress": allow, **_labels("pcns.", namespace.metadata, problems)}


def account_spec(account: wv.Resource, problems: list[str]) -> Json:
    return _labels("pcsa.", account.metadata, problems)


def _labels(prefix: str, meta: wv.Meta, problems: list[str]) -> Json:
    # Felix discards all of a profile's labels if one is invalid. The API server has checked everything but the
    # lengths that the prefix adds, and the length of the name as a value.
    labels = {}
    for key, value in {**meta.labels, "projectcalico.org/name": meta.name}.items():
        domain, _, name = (prefix + key).rpartition("/")
        if len(domain) > 253 or len(name) > 63 or len(value) > 63:
            problems.append(f"leaving out the label {prefix}{key}={value}, which is too long for Calico")
        else:
            labels[prefix + key] = value
    return dict(without_empty({"labelsToApply": labels}))
