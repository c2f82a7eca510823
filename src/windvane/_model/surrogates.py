"""JSON that spells half of a surrogate pair.

It is grammatical, and the API server hands it back as it was stored. msgspec refuses it even in a field that it skips.
"""

import re

_BACKSLASH = ord("\\")  # looking for one byte is many times quicker than a search
_ANY = re.compile(rb"\\u[dD][89a-fA-F]")
_HIGH, _LOW = rb"\\u[dD][89abAB]\w\w", rb"\\u[dD][c-fC-F]\w\w"
_LONE = re.compile(rb"%s(?!%s)|(?<!%s)%s" % (_HIGH, _LOW, _HIGH, _LOW))


def mended(data: bytes) -> bytes:
    """The same JSON with U+FFFD for each lone half, which is how Go reads it."""
    if _BACKSLASH not in data or not _ANY.search(data):
        return data
    # With the escaped backslashes spelt another way, each backslash that is left begins an escape.
    return _LONE.sub(rb"\\ufffd", data.replace(b"\\\\", b"\\u005c"))
