"""What a running process has used, by the kernel's own accounts. Linux only."""

import re
import time
from pathlib import Path


def cpu_seconds(pid):
    """Since the process began: user and system, all threads."""
    return time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid(3) gives


def peak_mib(pid):
    """The peak of resident memory so far."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
