"""`/healthz` and `/readyz`."""

from collections.abc import Callable, Mapping

from windvane._serve.replies import Handler, Reply


def probe(checks: Callable[[], Mapping[str, str | None]]) -> Handler:
    """Answers `ok`, or 503 with a line for each check. `checks` maps each name to the reason it fails, or None.

    As on the API server, `/NAME` asks for one check alone, and `?exclude=NAME` leaves one out.
    """

    def handle(query: Mapping[str, str]) -> Reply:
        excluded, only = query.get("exclude", "").split(","), query.get("*")
        results = {name: reason for name, reason in checks().items() if name not in excluded and only in (None, name)}
        if only is not None and not results:
            return Reply(404, b"no such check\n")
        failing = any(reason is not None for reason in results.values())
        if not failing and "verbose" not in query:
            return Reply(200, b"ok")
        # Failures first: the kubelet's Event shows only the start of the body.
        lines = [f"[-]{name} failed: {reason}\n" for name, reason in results.items() if reason is not None]
        lines += [f"[+]{name} ok\n" for name, reason in results.items() if reason is None]
        return Reply(503 if failing else 200, "".join(lines).encode(errors="replace"))

    return handle
