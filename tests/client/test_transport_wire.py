"""HTTP framing, fed byte by byte to a connection with no socket under it."""

import asyncio
import gzip
import time
from email.utils import formatdate

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from windvane._base.errors import NotFound
from windvane._client.status import error_from_status, parse_retry_after
from windvane._http.wire import MAX_HEADERS, Lines, Malformed, Wire

QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(b"hello", mtime=0)
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nTrailer: a\r\n\r\n"


class NoSocket(asyncio.Transport):
    def write(self, data):
        pass

    def abort(self):
        pass


async def answered(data, *, step=1, close=False, limit=0):
    wire = Wire()
    wire.connection_made(NoSocket())
    exchange = asyncio.create_task(wire.exchange(b"", 60, limit=limit))
    await asyncio.sleep(0)
    for start in range(0, len(data), step):
        wire.data_received(data[start : start + step])
    if close:
        wire.connection_lost(None)
    return await exchange, wire.open


def zipped(body):
    return OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@pytest.mark.parametrize("step", [1, 1000])
@pytest.mark.parametrize(
    ("data", "close", "reusable"),
    [
        (OK + b"content-LENGTH: 5\r\n\r\nhello", False, True),
        (CHUNKED, False, True),
        (zipped(ZIPPED), False, True),
        (b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + CHUNKED, False, True),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", False, False),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", True, False),
        (CHUNKED + b"HTTP/1.1 408 Request Timeout\r\n\r\n", False, False),
    ],
    ids=["length", "chunks", "gzip", "interim", "close", "until closed", "unasked"],
)
async def test_each_framing_gives_the_body_and_says_whether_the_connection_lasts(data, close, reusable, step):
    assert await answered(data, step=step, close=close) == (b"hello", reusable)


@pytest.mark.parametrize("data", [CHUNKED, zipped(ZIPPED)], ids=["chunks", "length"])
async def test_a_cut_at_any_byte_is_a_fault(data):
    for end in range(len(data)):
        with pytest.raises(ConnectionResetError):
            await answered(data[:end], close=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"SSH-2.0\r\n", "not valid HTTP"),
        (zipped(b"not gzip"), "not valid HTTP"),
        (zipped(ZIPPED[:-4]), "ends early"),
        (zipped(gzip.compress(bytes(100_000))), "the answer is larger"),
        (OK + b"Content-Length: 1001\r\n\r\n", "the answer is larger"),
        (OK + b"A: " + b"a" * MAX_HEADERS, "the head of the answer is larger"),
        (OK + b"A: a\r\n" * 30_000, "a repeated header is larger"),
    ],
    ids=["other protocol", "bad gzip", "short gzip", "large when unpacked", "large", "large head", "many headers"],
)
async def test_a_bad_answer_is_refused_by_name(data, message):
    with pytest.raises(Malformed, match=message):
        await answered(data, step=4096, limit=1000)


async def test_an_answer_is_inflated_a_slice_in_each_step():
    answer, steps = asyncio.create_task(answered(zipped(gzip.compress(bytes(8 << 20))), step=1 << 20)), 0
    while not answer.done():
        await asyncio.sleep(0)
        steps += 1
    assert steps >= 32 and answer.result() == (bytes(8 << 20), True)


@QUICK
@given(st.integers(0, len(CHUNKED)), st.integers(0, 9), st.binary(max_size=9), st.integers(1, 99))
def test_any_damage_to_an_answer_gives_a_body_or_a_fault(start, length, damage, step):
    data = CHUNKED[:start] + damage + CHUNKED[start + length :]
    try:
        body, _ = asyncio.run(answered(data, step=step, close=True))
    except OSError as fault:
        assert isinstance(fault, Malformed | ConnectionResetError)
    else:
        assert len(body) < len(data)


@QUICK
@given(st.lists(st.binary(max_size=5) | st.text("a\r\n", max_size=5).map(str.encode), max_size=12))
def test_lines_do_not_depend_on_where_the_stream_was_split(pieces):
    lines = Lines()
    whole = [line for line in b"".join(pieces).split(b"\n")[:-1] if line not in (b"", b"\r")]
    assert [line for piece in pieces for line in lines.feed(piece)] == whole


@QUICK
@given(st.binary(max_size=40) | st.sampled_from([b'{"details": 7}', b'{"message": "a\\nb"}', b'{"a":' * 5000]))
def test_any_body_gives_a_typed_error_of_one_line(body):
    error = error_from_status(404, body, what="GET /a")
    assert isinstance(error, NotFound) and str(error).startswith("GET /a: 404") and str(error).isprintable()


def test_retry_after_is_a_number_or_a_date():
    assert parse_retry_after(b"2") == 2
    assert 3000 < parse_retry_after(formatdate(time.time() + 3600, usegmt=True).encode()) <= 3600
    assert [parse_retry_after(value) for value in (b"-1", b"nan", b"", None)] == [None] * 4
