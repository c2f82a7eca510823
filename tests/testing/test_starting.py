import socket
import sys

import pytest

import windvane as wv
from windvane._base.certificates import Authority
from windvane._local import admin, host


def test_a_server_that_never_shakes_hands_is_tried_again_and_then_shown_with_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(admin, "_ATTEMPT", 0.05)
    monkeypatch.setattr(host, "_START_TIMEOUT", 0.2)
    server = host.Server("slow", tmp_path)
    (tmp_path / "slow.log").write_text("first line\nwaiting for etcd\n")
    server.start([sys.executable, "-c", "import signal; signal.pause()"])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = admin.Admin(silent.getsockname()[1], Authority().cert, "token")
        try:
            with pytest.raises(wv.Error, match=r"slow was not ready(.*\n)first line\nwaiting for etcd"):
                server.wait(lambda: client.answers("/readyz"))
        finally:
            server.stop()
