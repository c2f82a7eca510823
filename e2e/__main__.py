"""`python -m e2e`: builds the images that the chosen scenarios ask for, and runs those under pytest."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import windvane as wv
from e2e.hosts import Contained, Named
from e2e.images import TUTORIAL
from e2e.tools import CHECKOUT

SCENARIOS = {file.stem.removeprefix("test_"): file for file in sorted(CHECKOUT.glob("e2e/scenarios/test_*.py"))}


def main() -> int:
    parser = argparse.ArgumentParser(prog="e2e", description="Runs windvane's images on a kubelet.")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all)")
    parser.add_argument("-k", metavar="WORDS", default="", help="only the tests that match, as for pytest")
    parser.add_argument("--context", help="a cluster that you can spare, from your kubeconfig (default: a new node)")
    parser.add_argument("--load", metavar="COMMAND", help="gets an image to that cluster: 'kind load docker-image'")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - SCENARIOS.keys():
        parser.error(f"there is no scenario {min(unknown)!r}: choose from {', '.join(SCENARIOS)}")
    if bool(options.context) != bool(options.load):
        parser.error("--context and --load go together")
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="windvane-e2e-") as scratch:
            host = Named(options.context, options.load, Path(scratch)) if options.context else Contained()
            return _run(host, options.scenarios or list(SCENARIOS), options.k, Path(scratch))
    except (wv.Error, OSError, subprocess.CalledProcessError) as error:
        print(f"e2e: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(host: Contained | Named, names: list[str], words: str, scratch: Path) -> int:
    wanted = [image for name in names for image in import_module(f"e2e.scenarios.test_{name}").IMAGES]
    built = {}
    for image in dict.fromkeys(wanted or [TUTORIAL]):  # the first build also makes the node's pause image
        (folder := scratch / image.name).mkdir()
        context = image.context(folder)
        host.provide(tag := image.tag(context), context, image.options)
        built[image.name] = [tag, str(context)]
    env = {"E2E_IMAGES": json.dumps(built), "AWS_EC2_METADATA_DISABLED": "true", "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {name: os.environ[name] for name in ("TERM", "WINDVANE_UPSTREAM") if name in os.environ}
    pytest = [sys.executable, "-m", "pytest", "-v", "-s", "--tb=short", "--timeout=900"]
    pytest += ["-p", "no:cacheprovider", "-p", "no:hypothesispytest"]  # both would write into the checkout
    return host.run([*pytest, "-k", words, *(str(SCENARIOS[name]) for name in names)], env)


if __name__ == "__main__":
    sys.exit(main())
