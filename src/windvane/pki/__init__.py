"""Certificate authorities, and serving certificates for webhooks. Needs the `pki` extra."""

from windvane.pki._authority import Authority, Pair, Usage
from windvane.pki._parsing import Certificate, SigningRequest, certificates
from windvane.pki._serving import serve_provided, serve_self_signed

__all__ = [
    "Authority",
    "Certificate",
    "Pair",
    "SigningRequest",
    "Usage",
    "certificates",
    "serve_provided",
    "serve_self_signed",
]
