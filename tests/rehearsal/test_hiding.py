"""What a report hides, and what a comparison takes for a time."""

import json
import time
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest

from windvane._rehearsal.masking import Mask
from windvane._rehearsal.states import TIME, Normaliser

PASSWORD = 'hünter "2" \\ p@ss/x'


def knowing(value):
    mask = Mask()
    mask.learn({"kind": "Secret", "stringData": {"value": value}})
    return mask


@pytest.mark.parametrize(
    "copy",
    [
        json.dumps(PASSWORD)[1:-1],
        json.dumps(PASSWORD, ensure_ascii=False)[1:-1],
        repr(PASSWORD.encode())[2:-1],
        quote(PASSWORD, ""),
        quote_plus(PASSWORD),
        b64encode(f"u:{PASSWORD}".encode()).decode(),
        urlsafe_b64encode(f"me:{PASSWORD}!".encode()).decode().rstrip("="),
    ],
)
def test_an_escaped_or_encoded_copy_is_hidden(copy):
    assert knowing(PASSWORD).text(f"sent {copy} today") == "sent *** today"


@pytest.mark.parametrize(
    "file",
    [
        '{"user": "somebody", "password": "s3cr\\u0065t!"}',
        "[default]\nuser = somebody\naws_secret_access_key = s3cret!\n",
        "user: somebody\nauth:\n  token: 's3cret!'\n",
        "postgres://somebody:s3cret%21@db/shop",
    ],
)
def test_a_password_that_was_taken_out_of_a_file_is_hidden(file):
    assert knowing(file).text("somebody has s3cret!") == "somebody has ***"


def test_a_value_that_was_copied_as_a_number_is_hidden():
    assert knowing("804211").value("Db", (), {"pin": 804211, "size": 3}) == {"pin": "***", "size": 3}


@pytest.mark.parametrize(
    ("form", "left"),
    [
        ("%a, %d %b %Y %H:%M:%S GMT", "%a, %d {} GMT"),
        ("%a %b %e %H:%M:%S %Y", "%a {} %Y"),
        ("backup-%Y%m%d-%H%M%S", "backup-{}"),
        ("backup-%Y%m%d%H%M%S.tar", "backup-{}.tar"),
    ],
)
def test_times_are_recognised_in_their_common_forms(form, left):
    now = time.gmtime()
    assert Normaliser({}, {}).text(time.strftime(form, now)) == time.strftime(left, now).format(TIME)
