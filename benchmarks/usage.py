"""What a running process has used, by the kernel's own accounts. Linux only."""

import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Since the process began: user and system, all threads."""
    return time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid(3) gives


def peak_mib(pid: int) -> float:
    """The peak of resident memory so far."""
    return _mib(pid, "VmHWM")


def resident_mib(pid: int) -> float:
    return _mib(pid, "VmRSS")


def _mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024
