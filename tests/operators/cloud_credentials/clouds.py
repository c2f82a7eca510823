"""What the stand-ins for the clouds share: a server on loopback, a record of calls, and faults.

Each is as harsh as its service's documentation allows: what the operator changes is seen only after `lag`, calls draw
on a token bucket, and pages are short or empty.
"""

import asyncio
import contextlib
import os
import time
import traceback
import uuid

from aiohttp import web

SEED = int(os.environ.get("WINDVANE_SEED", "1"))


class Cloud:
    """A subclass gives `name(request)`, `answer(name, request)` and `refusal(status, code, message)`."""

    throttle = 429, "RESOURCE_EXHAUSTED"

    def __init__(self):
        self.lag = 0.1
        self.bucket = 100, 50
        """Its size, and the tokens that it gains in a second."""
        self.retry_after = 1
        self.throttled = []
        """When each call was turned away."""
        self._level, self._counted, self._resume_at, self._past = float("inf"), 0, 0, {}
        self.calls = []
        self.faults = {}
        """By the name of a call, or "*": a status and a code to answer with."""
        self.after = None
        """Awaited with the name of each call once it has been carried out. If it returns true, the answer is lost."""
        self.mistakes = []

    def changing(self, what, before):
        """Notes what reads are to go on showing."""
        self._past.setdefault(what, []).append((time.monotonic(), before))

    def shown(self, what, current):
        return next((was for at, was in self._past.get(what, ()) if at + self.lag > time.monotonic()), current)

    def catch_up(self):
        self._past.clear()

    def pause(self, seconds):
        """Throttles every call for so long, and says so in Retry-After."""
        self.retry_after, self._resume_at = seconds, time.monotonic() + seconds

    def _admits(self):
        (size, rate), now = self.bucket, time.monotonic()
        self._level, self._counted = min(size, self._level + (now - self._counted) * rate), now
        if self._level < 1 or now < self._resume_at:
            self.throttled.append(now)
            return False
        self._level -= 1
        return True

    @contextlib.asynccontextmanager
    async def serving(self, tls=None, host="127.0.0.1"):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, 0, ssl_context=tls).start()
            url = f"http{'s' if tls else ''}://{host}:{runner.addresses[0][1]}"
            self.url = getattr(self, "url", url)
            yield url
        finally:
            await runner.cleanup()
        assert self.mistakes == [], self.mistakes

    async def _handle(self, request):
        try:
            name = await self.name(request)
            if not self._admits():
                response = self.refusal(*self.throttle, "Rate exceeded")
                response.headers.update({"Retry-After": str(self.retry_after)} if response.status == 429 else {})
                return response
            self.calls.append(name)
            if fault := self.faults.get(name) or self.faults.get("*"):
                return self.refusal(*fault, f"it did not work (request id: {uuid.uuid4()})")
            response = await self.answer(name, request)
        except ConnectionError:
            raise asyncio.CancelledError from None
        except Exception as error:
            self.mistakes.append(
                f"{request.method} {request.path}: {error!r} at {traceback.extract_tb(error.__traceback__)[-1].line}"
            )
            return web.Response(status=500)
        if self.after and await self.after(name) and request.transport:
            request.transport.abort()
        return response
