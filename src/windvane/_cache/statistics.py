"""What a cache or a table tells about itself. Metrics, probes and the debug port read nothing else."""

from msgspec import Struct


class CacheStatistics(Struct, frozen=True, kw_only=True):
    name: str
    objects: int
    invalid: int
    invalid_keys: tuple[str, ...]  # the first few
    decode_errors: int
    lists: int
    tried: bool  # the first list and watch have worked, or have failed
    absent: bool  # the kind is optional and not served, so it reads as empty
    problem: str | None  # why it fails readiness
