"""`python -m soak`: the command line and the report."""

import argparse
import asyncio
import random
import sys
import tempfile
from pathlib import Path

import windvane as wv
from soak.run import Soak
from soak.sabotage import SABOTAGES


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description="Runs an operator under churn and faults, on loopback.")
    parser.add_argument("--seed", type=int, help="fixes the changes, faults and generated kinds (default: a fresh one)")
    parser.add_argument("--seconds", type=int, default=600, help="how long to deal faults (default: 600)")
    parser.add_argument(
        "--sabotage", choices=SABOTAGES, nargs="+", default=(), help="take safeguards out, to see checks fail"
    )
    options = parser.parse_args()
    seed = random.randrange(1_000_000) if options.seed is None else abs(options.seed)
    print(f"soak: seed {seed}, {options.seconds} s", flush=True)
    soak, passed = Soak(seed, options.sabotage), False
    try:
        # Far more than any machine needs: it is there so that a hang ends as a failure.
        verdicts = asyncio.run(asyncio.wait_for(soak.run(options.seconds), options.seconds + 900))
        for verdict in verdicts:
            print(f"{'FAIL' if verdict.failures else 'ok':4}  {verdict.name}: {verdict.summary}")
            for line in verdict.failures[:5]:
                print(f"        {line}")
            if len(verdict.failures) > 5:
                print(f"        and {len(verdict.failures) - 5} more")
        passed = not any(verdict.failures for verdict in verdicts)
    except wv.Error as error:
        print(f"soak: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    finally:
        if not passed and soak.logs:
            folder = Path(tempfile.mkdtemp(prefix="windvane-soak-"))
            for name, text in soak.logs.items():
                (folder / f"{name}.log").write_text(text)
            print(f"The operators' logs are in {folder}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
