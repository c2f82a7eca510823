"""moto as a real server on loopback, and the environment that points an AWS SDK at it and nowhere else."""

import functools
import http.client
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryFile

from windvane import testing

ACCOUNT = "123456789012"
REGION = "us-west-2"

# The server ends when its standard input closes, so it cannot outlive a test process that was killed.
_SERVE = """
import logging, os, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.ERROR)
ThreadedMotoServer("127.0.0.1", int(sys.argv[1]), verbose=False).start()
sys.stdin.read()
os._exit(0)
"""


def environment(url):
    """Variables under which an SDK uses made-up keys at `url`, and reads no file or metadata service."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


class Moto:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = functools.cache(self._client)

    def _client(self, service, key="testing", secret="testing"):
        import botocore.config
        import botocore.session

        return botocore.session.Session().create_client(
            service,
            region_name=REGION,
            endpoint_url=self.url,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}),
        )

    def send(self, method, path, body=None, headers=None):
        """One raw request: the status and the body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def reset(self):
        """Forgets every resource."""
        assert self.send("POST", "/moto-api/reset")[0] == 200


@contextmanager
def serve(**settings):
    """Runs moto for the length of the block. `settings` are its environment variables, such as `MOTO_...`."""
    moto = Moto(testing.free_port())
    env = os.environ | environment(moto.url) | {"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"} | settings
    command = [sys.executable, "-c", _SERVE, str(moto.port)]
    with (
        TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=env) as process,
    ):
        try:
            deadline = time.monotonic() + 240
            while not _answers(moto):
                assert process.poll() is None, os.pread(log.fileno(), 1 << 16, 0).decode()
                assert time.monotonic() < deadline, "moto did not start"
                time.sleep(0.1)
            yield moto
        finally:
            process.kill()


def _answers(moto):
    try:
        moto.reset()
    except OSError:
        return False
    return True
