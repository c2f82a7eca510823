"""What a running process has used, by the kernel's own accounts. Linux only."""

import os
import platform
import re
import time
from pathlib import Path


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else 'a CPU'}, {memory:.0f} GiB, Linux on {platform.machine()}"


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
