"""The installed windvane as a wheel again.

windvane is not on PyPI, where its name could be anybody's. So a new project carries the very build that wrote it,
whether that came from a wheel, a git URL or a checkout.
"""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

from windvane._base.errors import Error

_PACKAGE = Path(__file__).parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: windvane\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def repack() -> tuple[str, bytes]:
    """The wheel's file name and its content."""
    try:
        installed = metadata.distribution("windvane")
    except metadata.PackageNotFoundError:
        raise Error("windvane is on the path but not installed: run `pip install .` in its checkout") from None
    stem = f"windvane-{installed.version}"
    files = {}
    for path in sorted(_PACKAGE.rglob("*")):
        parts = path.relative_to(_PACKAGE).parts
        if path.is_file() and not any(part == "__pycache__" or part.startswith(".") for part in parts):
            files["/".join(("windvane", *parts))] = path.read_bytes()
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := installed.read_text(name)) is not None:
            files[f"{stem}.dist-info/{name}"] = text.encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that the same build gives the same bytes
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
