import asyncio
import os
import re
import shutil
import struct
import subprocess
import zlib
from html.parser import HTMLParser
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

import windvane as wv
from windvane._inspect import trends
from windvane.kinds.core_v1 import ConfigMap

AWKWARD = "\"><img src=x><script>document.title='ran'</script>&amp;"
VALUE = "a value of an object!"


def operator(namespace):
    def setup(mgr):
        sources = mgr.cache(ConfigMap, namespace=namespace, labels="role=source")
        copies = mgr.cache(ConfigMap, "apply", namespace=namespace, labels="role=copy")
        mgr.configure(debug=":6060")
        mgr.elect(namespace=namespace)

        @mgr.reconciler(sources, backoff=(300, 300))
        async def copy(source):
            await sources.get("settings")
            labels = {"role": "copy"} | ({"bad": source.data["x"]} if source.key.name == "refused" else {})
            meta = wv.Meta(name=f"{source.key.name}-copy", labels=labels)
            await copies.apply(ConfigMap(metadata=meta, data=source.data))

        @mgr.controller(wv.Keys.of(AWKWARD, "not UTF-8: \udcff"))
        async def awkward(key):
            await sources.get(key)
            raise wv.Terminal(f"cannot do {AWKWARD}")

    return wv.Operator("shown", setup)


@pytest.fixture
async def running(plane):
    namespace = await plane.namespace()
    for name in ("good", "refused"):
        meta = wv.Meta(name=name, labels={"role": "source"})
        await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=meta, data={"x": VALUE}))
    async with plane.run(operator(namespace), namespace=namespace) as running:
        await running.settle(allow_failing=True)
        yield running


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.words = set(), [], []
        self.feed(html)
        self.text = " | ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src", "action")]

    def handle_data(self, data):
        self.words.append(data)


async def fetch(running, path, method="GET"):
    def ask():
        connection = HTTPConnection(running.addresses["debug"], timeout=60)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response, response.read().decode()
        finally:
            connection.close()

    return await asyncio.to_thread(ask)


async def test_the_page_shows_the_state_and_no_values_and_takes_no_name_for_markup(running):
    namespace = running.account.namespace
    assert (await fetch(running, "/"))[0].getheader("Location") == "/debug/"
    assert (await fetch(running, "/debug/", "POST"))[0].status == 405
    response, html = await fetch(running, "/debug/")
    assert response.getheader("Content-Security-Policy").startswith("default-src 'none'; style-src 'sha256-")
    overview = Document(html)
    for shown in (
        "| leader |",
        "(role=source) | 2 | synced",
        f"Error | {namespace}/refused | ",
        f"cannot do {AWKWARD}",
    ):
        assert shown in overview.text

    keys = {link: Document((await fetch(running, link))[1]) for link in overview.links if "key=" in link}
    good = keys[f"/debug/?key={namespace}%2Fgood"].text
    assert f"| {namespace}/settings |" in good and f"apply configmaps | {namespace}/good-copy" in good
    assert "metadata.labels: Invalid value: (redacted)" in keys[f"/debug/?key={namespace}%2Frefused"].text
    unknown = Document((await fetch(running, f"/debug/?{urlencode({'key': AWKWARD + '?'})}"))[1])
    assert len(keys) == 4 and "No controller knows" in unknown.text
    for document in (overview, unknown, *keys.values()):
        assert VALUE not in document.text and not document.tags & {"script", "img"}
        assert all(link.startswith("/debug/") for link in document.links)


async def test_a_browser_draws_it_within_its_policy(running, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("there is no chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    argv = [browser, *flags.split(), "--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
    argv += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-logging=stderr"]
    argv += ["--no-sandbox"] if os.geteuid() == 0 else []
    for path, shown in (("/", "Queue depth"), (f"/debug/?{urlencode({'key': AWKWARD})}", "No writes on record")):
        (picture := tmp_path / "page.png").unlink(missing_ok=True)
        asked = [*argv, "--dump-dom", f"--screenshot={picture}", f"http://{running.addresses['debug']}{path}"]
        done = await asyncio.to_thread(subprocess.run, asked, capture_output=True, text=True, timeout=120)
        if "No usable sandbox" in done.stderr:
            pytest.skip("this system does not let chromium set up its sandbox")
        document = Document(done.stdout)
        assert shown in document.text and AWKWARD in document.text and "svg" in document.tags, done.stderr
        assert not document.tags & {"script", "img"} and "Content Security Policy" not in done.stderr
        assert first_pixel(picture.read_bytes()) == bytes.fromhex("1c2430")  # the header, if the style was allowed


def first_pixel(png):
    """No filter alters it, as it has no neighbour to the left or above."""
    position, data = 8, b""
    while position < len(png):
        size, kind = struct.unpack_from(">I4s", png, position)
        data += png[position + 8 : position + 8 + size] if kind == b"IDAT" else b""
        position += size + 12
    return zlib.decompress(data)[1:4]


@pytest.mark.parametrize("debug", [":6060", "0"])
async def test_a_backlog_is_charted_and_sampled_only_while_the_port_is_open(plane, monkeypatch, debug):
    samples, sample, release = [], trends._sample, asyncio.Event()
    monkeypatch.setattr(trends, "_EVERY", 0.05)
    monkeypatch.setattr(trends, "_sample", lambda engine: samples.append(sample(engine)) or samples[-1])

    def setup(mgr):
        @mgr.controller(wv.Keys.of(*range(8)), workers=1)
        async def slow(_):
            await release.wait()

    async with plane.run(wv.Operator("slow", setup), f"--debug-bind-address={debug}") as running:
        await running.until(lambda: debug == "0" or any(each.queued == 7 for each in samples))
        release.set()
        await running.settle()
        if debug == "0":
            assert samples == []
        else:
            text = Document((await fetch(running, "/debug/"))[1]).text
            assert "Queue depth | peak 7" in text and re.search(r"Mean reconcile time \| peak [\d.]+ m?s", text)
