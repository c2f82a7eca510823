from tests.operators.cluster_proxy.support import NAME, NS, P

PROFILE = "configmap", "ocm-tls-profile", NS
GCM, CHACHA = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"


async def deployed(hub):
    """The arguments that follow the fixed ones, and the profile's hash."""
    found = await hub.get("deployment", NAME, NS)
    args = found["spec"]["template"]["spec"]["containers"][0]["args"]
    return args[8:], found["metadata"]["annotations"].get(f"{P}/tls-config-hash")


async def test_the_proxy_server_follows_the_profile_while_it_exists(new, caplog):
    await new.configuration(proxyServer={"additionalArgs": ["--v=4"]})
    async with new.settled(own_role=True) as running:
        await new.create(*PROFILE)
        await running.settle()
        assert await deployed(new) == (
            ["--v=4", "--tls-min-version=VersionTLS12"],
            "a2ab04e887acfcef",
        )  # upstream's hash

        await new.patch(*PROFILE, data={"minTLSVersion": "TLSv1.3\n", "cipherSuites": f"{GCM}, AES128-SHA,\n{CHACHA},"})
        await running.settle()
        assert (await deployed(new))[0][1:] == [f"--cipher-suites={GCM},{CHACHA}", "--tls-min-version=VersionTLS13"]
        assert caplog.text.count("ignoring the unknown suites 'AES128-SHA'") == 1

        await new.delete(*PROFILE)
        await running.settle()
        assert await deployed(new) == (["--v=4"], None)


async def test_an_unusable_profile_keeps_the_last_good_settings_even_over_a_restart(new, caplog):
    await new.configuration()
    await new.create(*PROFILE, data={"minTLSVersion": "VersionTLS11", "cipherSuites": GCM})
    async with new.settled() as running:
        good = await deployed(new)
        assert good[0] == [f"--cipher-suites={GCM}", "--tls-min-version=VersionTLS11"]
        await new.patch(*PROFILE, data={"minTLSVersion": "1.3"})
        await running.settle()
        await new.delete("deployment", NAME, NS)
        await running.settle()
        assert await deployed(new) == good
    await new.patch(*PROFILE, data={"minTLSVersion": "VersionTLS13", "cipherSuites": "AES128-SHA"})
    assert await new.run_once() == []
    assert "minTLSVersion '1.3' is none of" in caplog.text
    assert "cipherSuites has no IANA name" in caplog.text
