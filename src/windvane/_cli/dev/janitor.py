"""A process that waits for `windvane dev` to end, even by SIGKILL, and then removes what the ledger lists."""

import asyncio
import os
import sys

from windvane._cli.dev.cluster import remove
from windvane._cli.dev.session import arguments
from windvane._cli.main import reported


def main() -> int:
    session, ledger = arguments()  # a descriptor, because the session's folder goes with the supervisor
    connection = session.target.connect()  # now, while the kubeconfig is as it was
    sys.stdin.read()
    asyncio.run(remove(connection, os.pread(ledger, os.fstat(ledger).st_size, 0).decode().split()))
    return 0


if __name__ == "__main__":
    sys.exit(reported(main))
