"""Finding the certificates in a PEM bundle, whatever stands between them."""

import re

BEGIN = b"-----BEGIN CERTIFICATE-----"
CERTIFICATE = re.compile(BEGIN + rb"([A-Za-z0-9+/=\s]*)-----END CERTIFICATE-----")
"""One block. Its group is the base64 inside."""
