"""The name under which a replica holds a lock.

A container that restarts in its pod gets the name that it had, and so takes its lease back without waiting. That is
safe only if no two live processes ever have one name, which a pod's name cannot promise: a pod can run several
processes, and on the host's network it has the node's hostname. So the name is made from the kernel's boot and the
network namespace, and is used only by the process that holds an abstract socket of that name there. The kernel frees
the socket when that process has ended, and no sooner.
"""

import socket
import uuid
from contextlib import suppress
from pathlib import Path

from windvane._base.pod import in_pod
from windvane._plan.election import Election

# Never closed: leader work in a thread can outlast its manager.
_held: list[socket.socket] = []


def new_identity(election: Election) -> str:
    return f"{socket.gethostname()}_{(in_pod() and _inherited(election)) or uuid.uuid4()}"


def _inherited(election: Election) -> uuid.UUID | None:
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        name = uuid.uuid5(uuid.NAMESPACE_OID, f"{boot} {Path('/proc/self/ns/net').stat().st_ino} {election}")
        with socket.socket(socket.AF_UNIX) as claim:
            claim.bind(f"\0windvane-{name}")
            _held.append(claim.dup())
        return name
    return None
