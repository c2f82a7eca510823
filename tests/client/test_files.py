import os
import tracemalloc

import pytest

import windvane as wv
from windvane._base.files import MAX_FILE, read_file, replace_file
from windvane._config.user import read_token


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    (file := tmp_path / "large").touch()
    os.truncate(file, MAX_FILE + 1)
    tracemalloc.start()
    try:
        with pytest.raises(wv.Error, match=f"the token file {file} is larger than the limit of 16 MiB"):
            read_file(file, "the token file")
        assert tracemalloc.get_traced_memory()[1] < MAX_FILE / 8
    finally:
        tracemalloc.stop()


def test_a_token_is_read_without_its_byte_order_mark_and_line_end(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    assert read_token(tmp_path / "token") == "hunter2"


def test_a_damaged_token_is_refused_by_the_name_of_its_file(tmp_path):
    (file := tmp_path / "token").write_bytes(b"hunter\xff2")
    with pytest.raises(wv.Error) as caught:
        read_token(file)
    assert str(caught.value) == f"the token file {file} is not UTF-8 text"


def test_a_replacement_that_fails_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        replace_file(tmp_path / "folder", b"new", 0o600)
    assert [each.name for each in tmp_path.iterdir()] == ["folder"]
