"""Prometheus samples as a mapping."""

import re
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Metric


class Samples(Mapping[str, float]):
    """A key that leaves labels out stands for the sum over them."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._samples = [sample for family in families for sample in family.samples]

    def __getitem__(self, key: str) -> float:
        name, _, labels = key.partition("{")
        wanted = dict(re.findall(r'(\w+)="(.*?)"(?=,|}$)', labels))
        values = [each.value for each in self._samples if each.name == name and wanted.items() <= each.labels.items()]
        if not values or (labels and not wanted):
            raise KeyError(key)
        return float(sum(values))

    def __iter__(self) -> Iterator[str]:
        for sample in self._samples:
            labels = ",".join(f'{name}="{value}"' for name, value in sorted(sample.labels.items()))
            yield f"{sample.name}{{{labels}}}" if labels else sample.name

    def __len__(self) -> int:
        return len(self._samples)

    def __repr__(self) -> str:
        return repr(dict(self))
