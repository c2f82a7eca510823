import logging

import pytest

import windvane as wv

log = logging.getLogger("example")


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_a_repeated_message_is_logged_again_only_after_a_reset(caplog):
    once = wv.LogOnce(log)
    for name in "aab":
        once.log(logging.WARNING, "%s is down", name)
    assert [once.reset(), once.reset()] == [True, False]
    once.log(logging.WARNING, "%s is down", "a")
    assert warnings(caplog) == ["a is down", "b is down", "a is down"]


def test_messages_on_one_topic_count_as_one(caplog):
    once = wv.LogOnce(log)
    once.log(logging.WARNING, "100% full", topic=0)
    once.log(logging.WARNING, "still full", topic=0)
    assert warnings(caplog) == ["100% full"]


def test_the_oldest_message_is_forgotten(caplog):
    once = wv.LogOnce(log)
    for number in [*range(1001), 1000, 0]:
        once.log(logging.WARNING, "%d", number)
    assert warnings(caplog)[-2:] == ["1000", "0"]


@pytest.mark.parametrize(
    ("text", "label", "subdomain"),
    [
        ("a-1", True, True),
        ("a.b", False, True),
        ("a" * 64, False, True),
        ("a" * 254, False, False),
        *((text, False, False) for text in ["", "A", "-a", "a-", "a..b", "a\n", "é"]),
    ],
)
def test_names_are_judged_as_the_api_server_judges_them(text, label, subdomain):
    assert (wv.is_dns_label(text), wv.is_dns_subdomain(text)) == (label, subdomain)
