"""What the stand-ins for the clouds share: a server on loopback, a record of calls, and faults."""

import asyncio
import contextlib
import uuid

from aiohttp import web


class Cloud:
    """A subclass gives `name(request)`, `answer(name, request)` and `refusal(status, code, message)`."""

    def __init__(self):
        self.calls = []
        self.faults = {}
        """By the name of a call, or "*": a status and a code to answer with."""
        self.after = None
        """Awaited with the name of each call once it has been carried out. If it returns true, the answer is lost."""
        self.mistakes = []

    @contextlib.asynccontextmanager
    async def serving(self, tls=None):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            url = f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}"
            self.url = getattr(self, "url", url)
            yield url
        finally:
            await runner.cleanup()
        assert self.mistakes == []

    async def _handle(self, request):
        try:
            name = await self.name(request)
            self.calls.append(name)
            if fault := self.faults.get(name) or self.faults.get("*"):
                return self.refusal(*fault, f"it did not work (request id: {uuid.uuid4()})")
            response = await self.answer(name, request)
        except ConnectionError:
            raise asyncio.CancelledError from None
        except Exception as error:
            self.mistakes.append(f"{request.method} {request.path}: {error!r}")
            return web.Response(status=500)
        if self.after and await self.after(name) and request.transport:
            request.transport.abort()
        return response
