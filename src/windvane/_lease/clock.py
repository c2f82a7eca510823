"""The clock that leases are measured on."""

import sys
import time


def now() -> float:
    """Seconds that never go back and, unlike `time.monotonic`, keep counting while the machine is suspended."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    elif sys.platform == "darwin":  # noqa: RET505 (mypy skips the branches of other platforms only in this form)
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    else:
        return time.monotonic()
