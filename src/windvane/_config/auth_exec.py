"""Running a credential plugin: the `client.authentication.k8s.io` protocol."""

import asyncio
import contextlib
import math
import os
import re
import shutil
import signal
import subprocess
from datetime import datetime
from typing import Any

import msgspec

from windvane._base.errors import Error
from windvane._base.text import one_line
from windvane._config.user import Grant, Plugin, bearer
from windvane._http.tls import client_context

MAX_OUTPUT = 1 << 20
_KEPT_STDERR = 1 << 16
_SHOWN_STDERR = 1000
# A plugin in a debugging mode may print what it fetched: JWTs, EKS and Google tokens, keys.
_SECRET = re.compile(
    r"\b(eyJ|k8s-aws-v1\.|ya29\.)[\w.-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*|(?<=Bearer )\S{16,}"
    r'|(?<=token":)\s*"[^"]*"'
)


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Credential(msgspec.Struct, rename="camel"):
    api_version: str = ""
    kind: str = "ExecCredential"
    status: _Status | None = None


class PluginIssuer:
    """Runs the plugin each time it is called. `timeout` does not apply while a person may be answering it."""

    def __init__(self, plugin: Plugin, timeout: float) -> None:
        self._plugin = plugin
        self._timeout = timeout
        self._token = ""

    async def __call__(self, refused: bool) -> Grant:
        try:
            return self._read(await self._run())
        except Error as error:
            raise Error(one_line(f"the credential plugin {self._plugin.command} {error}")) from None

    async def _run(self) -> bytes:
        plugin = self._plugin
        interactive = plugin.interactive != "Never" and os.isatty(0)
        if plugin.interactive == "Always" and not interactive:
            raise Error("needs a terminal (its interactiveMode is Always), and standard input is not one")
        spec = {"interactive": interactive} | ({"cluster": msgspec.Raw(plugin.cluster)} if plugin.cluster else {})
        info = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
        try:
            # Not asyncio's way: cancelled as it starts a process, it spares that one's children and waits for them.
            process = subprocess.Popen(
                [shutil.which(plugin.command) or plugin.command, *plugin.args],  # by our PATH, not the plugin's
                env={**os.environ, **dict(plugin.env), "KUBERNETES_EXEC_INFO": info.decode()},
                stdin=0 if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=not interactive,  # so that its children can be ended with it
            )
        except FileNotFoundError:
            raise Error("was not found" + (f": {plugin.install_hint}" if plugin.install_hint else "")) from None
        except (OSError, ValueError) as error:
            raise Error(f"cannot be run: {error.strerror if isinstance(error, OSError) else error}") from None
        stdout, stderr = bytearray(), bytearray()
        try:
            async with asyncio.timeout(None if interactive else self._timeout):
                await _collect(process, stdout, stderr, echo=interactive or os.isatty(2))
                if len(stdout) > MAX_OUTPUT:
                    raise Error(f"wrote more than the limit of {MAX_OUTPUT >> 20} MiB")
                if status := await _exit_status(process):
                    raise Error(f"failed with status {status}{self._complaint(stderr)}")
                return bytes(stdout)
        except TimeoutError:
            raise Error(f"did not finish within {self._timeout:g} s{self._complaint(stderr)}") from None
        finally:
            if process.returncode is None:  # not yet collected, so its id is still its own
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    (os.kill if interactive else os.killpg)(process.pid, signal.SIGKILL)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(_exit_status(process), 5)

    def _complaint(self, stderr: bytearray) -> str:
        text = _SECRET.sub("(redacted)", stderr.decode(errors="replace"))
        text = text.replace(self._token, "(redacted)") if self._token else text
        text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).strip()
        return f": {text[-_SHOWN_STDERR:]}" if text else ""

    def _read(self, stdout: bytes) -> Grant:
        try:
            credential = _parse(stdout)
        except msgspec.ValidationError as error:  # its message has types and a path, never a value
            raise Error(f"did not print an ExecCredential: {error}") from None
        status, wanted = credential.status, self._plugin.api_version
        if credential.kind != "ExecCredential" or status is None:
            raise Error("did not print an ExecCredential with a status")
        if credential.api_version != wanted:
            raise Error(f"answered with apiVersion {credential.api_version[:80]!r}, not the configured {wanted}")
        cert = (status.client_certificate_data or "").encode() or None
        key = (status.client_key_data or "").encode() or None
        if (cert is None) != (key is None):
            raise Error("gave only one of a client certificate and its key")
        if not status.token and cert is None:
            raise Error("gave neither a token nor a client certificate")
        if cert is not None:
            try:
                client_context(None, cert, key, insecure=True)
            except Error as error:
                raise Error(f"gave an unusable certificate: {error}") from None
        self._token = (status.token or "").strip()
        expiry = status.expiration_timestamp
        return Grant(
            authorization=bearer(self._token, "gave a token that") if self._token else b"",
            cert=cert,
            key=key,
            expires=expiry.timestamp() if expiry and expiry.year > 1 else math.inf,  # Go prints "no time" as year 1
        )


def _parse(stdout: bytes) -> _Credential:
    from windvane._base.yaml import load_yaml  # kubectl takes YAML here too

    documents = load_yaml(stdout, "did not print an ExecCredential")
    return msgspec.convert(documents[0] if documents else {}, _Credential)


async def _exit_status(process: subprocess.Popen[bytes]) -> int:
    while (status := process.poll()) is None:
        await asyncio.sleep(0.005)
    return status


async def _collect(process: Any, stdout: bytearray, stderr: bytearray, *, echo: bool) -> None:
    """Until both pipes end, or the output passes its limit. With `echo`, prompts and links also reach the person."""
    loop, finished = asyncio.get_running_loop(), asyncio.Event()
    pipes = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}

    def read(pipe: int, kept: bytearray) -> None:
        kept += (data := os.read(pipe, 1 << 16))
        del stderr[:-_KEPT_STDERR]
        if echo and kept is stderr:
            with contextlib.suppress(OSError):
                os.write(2, data)
        if not data:
            loop.remove_reader(pipe)
            del pipes[pipe]
        if not pipes or len(stdout) > MAX_OUTPUT:
            finished.set()

    with process.stdout, process.stderr, contextlib.ExitStack() as readers:
        for pipe, kept in pipes.items():
            loop.add_reader(pipe, read, pipe, kept)
            readers.callback(loop.remove_reader, pipe)
        await finished.wait()
