#!/opt/windvane/bin/python -IS
"""The programs that upstream's Deployments name: the image has this file as /usr/bin/calico and /usr/bin/check-status.

The readiness probe has one second, so nothing here imports windvane.
"""

import argparse
import json
import os
import re
import sys

_COMPONENT = ["component", "kube-controllers"]
_UNITS = {"ms": 0.001, "s": 1, "m": 60}


def main(program: str, arguments: list[str]) -> int:
    if program.endswith("check-status"):
        return check_status(arguments)
    if arguments[:1] == ["health"]:
        return check_port(arguments[1:])
    if arguments[:2] == _COMPONENT:
        arguments = arguments[2:]
    if arguments[:1] == ["kube-controllers-health"]:
        return check_status(arguments[1:])
    return run(arguments)


def run(arguments: list[str]) -> int:
    os.environ.setdefault("CONTROLLERS_FROM_DATASTORE", "true")
    os.execv(sys.executable, [sys.executable, "-m", "windvane", "run", "calico", *arguments])


def check_status(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description="Reads the operator's status file.")
    parser.add_argument("-f", "--file", default="/status/status.json")
    parser.add_argument("-r", "--ready", action="store_true", help="every condition must hold")
    parser.add_argument("-l", "--live", action="store_true", help="it must have started")
    given = parser.parse_args(arguments)
    if not (given.ready or given.live):
        return _failed("give -r for readiness or -l for liveness")
    try:
        with open(given.file, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            conditions = json.load(file)["Readiness"]
        names = list(conditions) if given.ready else ["Startup"]
        reasons = [str(conditions[name].get("Reason") or name) for name in names if not conditions[name]["Ready"]]
    except OSError as error:
        return _failed(f"cannot read {given.file}: {error.strerror}")
    except (ValueError, LookupError, TypeError, AttributeError):
        return _failed(f"{given.file} is not a status file")
    if reasons or not names:
        return _failed("; ".join(reasons) or f"{given.file} has no conditions")
    print("Ready")
    return 0


def check_port(arguments: list[str]) -> int:
    import http.client

    parser = argparse.ArgumentParser(description="Asks the operator's --health-port.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--type", choices=["readiness", "liveness"], default="readiness")
    parser.add_argument("--host", default="localhost")
    parser.add_argument("--timeout", type=_seconds, default=5.0, help="such as 500ms or 5s")
    given = parser.parse_args(arguments)
    try:
        connection = http.client.HTTPConnection(given.host, given.port, timeout=given.timeout)
        connection.request("GET", f"/{given.type}")
        status = connection.getresponse().status
    except (OSError, ValueError, OverflowError, http.client.HTTPException) as error:
        return _failed(f"no answer from {given.host}:{given.port}: {error}")
    return 0 if 200 <= status < 400 else _failed(f"/{given.type} answered {status}")


def _seconds(text: str) -> float:
    terms = re.findall(r"(\d+(?:\.\d+)?)(ms|s|m)", text)
    if not terms or "".join(map("".join, terms)) != text:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 500ms or 5s")
    return sum(float(number) * _UNITS[unit] for number, unit in terms)


def _failed(reason: str) -> int:
    print(reason)
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[0], sys.argv[1:]))
