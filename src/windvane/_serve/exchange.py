"""One request to a `ThreadedServer`, and its answer."""

from http.server import BaseHTTPRequestHandler
from typing import Any

from windvane._serve.replies import Reply


class Exchange(BaseHTTPRequestHandler):
    server: Any
    timeout = 10
    error_message_format = "%(code)d %(explain)s\n"
    error_content_type = "text/plain; charset=utf-8"

    def do_GET(self) -> None:
        self._send(self.server.answer(self.path, self.headers.get("Host")))

    def _refuse(self) -> None:
        self._send(Reply(405, b"only GET is served\n"))

    do_HEAD = do_GET
    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse

    def _send(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Allow", "GET, HEAD")
        for name, value in reply.headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def version_string(self) -> str:
        return "windvane"

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and a request line is not ours to print."""
