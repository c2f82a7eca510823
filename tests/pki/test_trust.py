from datetime import UTC, datetime, timedelta

from windvane import pki
from windvane.pki._trust import MAX_AUTHORITIES, bundle


async def test_replicas_agree_on_a_bounded_bundle_of_their_own_live_cas():
    ours = [(await pki.Authority.generate("ours", lifetime=3600)).cert for _ in range(MAX_AUTHORITIES + 1)]
    foreign, now = (await pki.Authority.generate("foreign")).cert, datetime.now(UTC)
    first = bundle(ours[:1], [b"".join([*ours[1:], foreign]), b"junk"], peer="ours", now=now)
    assert ours[0] in first and foreign not in first and len(pki.certificates(first)) == MAX_AUTHORITIES
    other = pki.certificates(first)[0].pem
    assert bundle([other], [first], peer="ours", now=now) == first
    assert bundle(ours[:1], [first], peer="ours", now=now + timedelta(hours=2)) == ours[0]
