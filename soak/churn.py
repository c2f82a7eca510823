"""The users of one namespace: they keep changing what is wanted, and meddle with what the operator made."""

import asyncio
import itertools
import random
from collections import deque
from typing import Any

import windvane as wv
from soak.jobs import Job
from windvane import testing

_JOBS, _SOURCES = 20, 8
_PAUSE = 0.6  # between changes, on average


class Churn:
    """The number of objects stays the same throughout, so memory has no reason to grow. No part's name recurs."""

    def __init__(self, plane: testing.Plane, namespace: str, seed: int) -> None:
        self.namespace = namespace
        self.changes = 0
        self._plane = plane
        self._random = random.Random(f"{seed} {namespace}")
        self._numbers = itertools.count()
        self._job_path = f"/apis/{Job.KIND.api_version}/namespaces/{namespace}/jobs"
        self._map_path = f"/api/v1/namespaces/{namespace}/configmaps"
        self._jobs: list[str] = []
        self._retired: deque[str] = deque(maxlen=5)

    async def populate(self) -> None:
        for number in range(_SOURCES):
            await self._set_source(f"source-{number}")
        for _ in range(_JOBS):
            await self._add_job()

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await self.change()
            await asyncio.sleep(self._random.uniform(0, 2 * _PAUSE))

    async def edit(self) -> None:
        """Asks for new parts."""
        self.changes += 1
        await self._send("PATCH", f"{self._job_path}/{self._random.choice(self._jobs)}", {"spec": self._spec()})

    async def change(self) -> None:
        self.changes += 1
        job, source = self._random.choice(self._jobs), self._source()
        summary = f"{self._map_path}/{job}"
        match self._random.randrange(12):
            case 0 | 1 | 2 | 3:
                await self._send("PATCH", f"{self._job_path}/{job}", {"spec": self._spec()})
            case 4 | 5 | 6:
                self._jobs.remove(job)  # first, as several callers make changes at once
                await self._delete_job(job)
                await self._add_job()
                self._retired.append(job)
            case 7:
                await self._set_source(source)
            case 8:
                await self._send("DELETE", f"{self._map_path}/{source}")
            case 9:
                await self._send("PATCH", summary, {"data": {"value": "meddled"}})
            case 10:
                await self._send("PATCH", summary, {"metadata": {"labels": {"role": None}}})
            case _:
                await self._send("DELETE", summary)

    async def state(self) -> tuple[list[Any], list[Any]]:
        """The Jobs and the ConfigMaps, straight from the server."""
        jobs, maps = [(await self._plane.request("GET", path))["items"] for path in (self._job_path, self._map_path)]
        return jobs, maps

    async def ask(self) -> str:
        """What the webhook says to a create, or why it could not be asked."""
        question = {"metadata": {"name": "question", "labels": {"role": "question"}}}
        try:
            await self._plane.request("POST", f"{self._map_path}?dryRun=All", question)
        except wv.ApiError as error:
            return str(error)
        return "it was admitted"

    def _source(self) -> str:
        return f"source-{self._random.randrange(_SOURCES)}"

    def _spec(self) -> dict[str, object]:
        return {"source": self._source(), "parts": [f"{self.namespace}-part-{next(self._numbers)}" for _ in range(2)]}

    async def _set_source(self, name: str) -> None:
        labels = {"role": "source", "follows": self._source()}
        source = {"metadata": {"name": name, "labels": labels}, "data": {"value": str(next(self._numbers))}}
        if not await self._send("PATCH", f"{self._map_path}/{name}", source):
            await self._send("POST", self._map_path, source)

    async def _add_job(self) -> None:
        """Now and then it is the namesake of a deleted one, provided that the old one has gone."""
        job = {"apiVersion": Job.KIND.api_version, "kind": Job.KIND.name, "spec": self._spec()}
        fresh = f"job-{next(self._numbers)}"
        name = self._retired.pop() if self._random.random() < 0.3 and self._retired else fresh
        if not await self._send("POST", self._job_path, job | {"metadata": {"name": name}}):
            name = fresh
            await self._send("POST", self._job_path, job | {"metadata": {"name": name}})
        self._jobs.append(name)

    async def _delete_job(self, name: str) -> None:
        """With a version, because a plain delete can overtake a finalizer that is added at the same moment."""
        path = f"{self._job_path}/{name}"

        async def deleted() -> bool:
            try:
                version = (await self._plane.request("GET", path))["metadata"]["resourceVersion"]
                await self._plane.request("DELETE", path, {"preconditions": {"resourceVersion": version}})
            except wv.ApiError as error:
                assert error.reason == "NotFound", error
            return True

        await testing.until(deleted, timeout=300)

    async def _send(self, method: str, path: str, body: object = None) -> bool:
        """Keeps trying while the server is away. False if the object is missing, or its name is taken."""

        async def answered() -> tuple[bool]:
            try:
                await self._plane.request(method, path, body)
            except wv.ApiError as error:
                # A server that is starting gives a bare 404 for a kind that it has yet to serve.
                assert error.reason in ("NotFound", "AlreadyExists"), error
                return (False,)
            return (True,)

        return (await testing.until(answered, timeout=300))[0]
