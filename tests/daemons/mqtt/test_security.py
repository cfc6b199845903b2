"""TLS, passwords, client certificates and the shipped ACL, against mosquitto."""

import json
import subprocess

import pytest
import trustme

from ...voices import OWNER, ROOT, cli, visit
from ..rig import Mosquitto, Site, require, until
from ..test_attempts import ACCEPT

PASSWORD = "correct horse"


@pytest.fixture
def guarded(tmp_path, store):
    """A site whose broker follows the shipped examples."""
    users = ("verifier", "mic-front", "reader-front", "observer")
    (tmp_path / "passwd").write_text("".join(f"{user}:{PASSWORD}\n" for user in users))
    subprocess.run([require("mosquitto_passwd"), "-U", tmp_path / "passwd"], check=True)
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    shipped = (ROOT / "configs" / "mosquitto.conf").read_text().partition("listener")[0]
    shipped = shipped.replace("/etc/mosquitto/passwd", str(tmp_path / "passwd"))
    shipped = shipped.replace("/etc/mosquitto", str(ROOT / "configs")).replace("max_queued", "#")
    site = Site(tmp_path, store, Mosquitto(tmp_path, shipped).start())
    yield site
    site.close()


def check(config):
    done = cli("--config", config, "--check", name="streamverd")
    return done.returncode, done.stdout + done.stderr


async def test_under_the_acl_a_microphone_can_neither_claim_nor_decide(guarded):
    credentials = guarded.folder / "credentials"
    credentials.mkdir()
    (guarded.folder / "password").rename(credentials / "secrets_password")
    config = guarded.config(mqtt='username = "verifier"\npassword_file = "secrets/password"')
    daemon = guarded.daemon(config, CREDENTIALS_DIRECTORY=str(credentials))
    observer, mic, reader = (
        guarded.panel(username=user, password=PASSWORD)
        for user in ("observer", "mic-front", "reader-front")
    )
    async with observer as observer, mic as mic, reader as reader:
        await observer.state()
        await mic.claim()
        await mic.publish(
            "decision", json.dumps({"decision": "accept", "attempt": "forged"}), qos=1
        )
        await mic.speak(visit(OWNER))
        await mic.publish("audio", b"", qos=1)
        attempt = await reader.claim()
        await mic.speak(visit(OWNER, 1))
        assert await observer.outcome(attempt) == ACCEPT
        assert len(observer.of("decision")) == 1
        assert list(mic.heard) == ["streamver/front/prompt"]
    assert PASSWORD not in daemon.output


def test_check_names_a_wrong_password_and_a_wrong_acl(guarded):
    login = 'password_file = "password"\nusername = '
    assert check(guarded.config(mqtt=login + '"verifier"'))[0] == 0
    for user, advice in (("intruder", "check `username`"), ("mic-front", "its ACL must")):
        status, text = check(guarded.config(mqtt=f'{login}"{user}"'))
        assert (status, advice in text, PASSWORD in text) == (2, True, False)


@pytest.mark.parametrize("certified_for", ["127.0.0.1", "elsewhere.example"])
async def test_tls_verifies_the_broker_and_presents_a_client_certificate(
    tmp_path, store, certified_for
):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    for name, subject in (("broker", certified_for), ("client", "verifier")):
        authority.issue_cert(subject).private_key_and_cert_chain_pem.write_to_path(
            tmp_path / f"{name}.pem"
        )
    tls = f"cafile {tmp_path}/ca.crt\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.pem"
    broker = Mosquitto(tmp_path, f"allow_anonymous true\nrequire_certificate true\n{tls}").start()
    site = Site(tmp_path, store, broker)
    try:
        whole = site.config(mqtt='ca_file = "ca.crt"\ncert_file = "client.pem"')
        if certified_for != "127.0.0.1":
            assert "CERTIFICATE_VERIFY_FAILED" in check(whole)[1]
            return
        daemon = site.daemon(whole)
        await until(lambda: "front: ready" in daemon.output, 60)
        assert check(site.config(mqtt='ca_file = "ca.crt"', name="anonymous"))[0] == 2
        assert (
            "CERTIFICATE_VERIFY_FAILED"
            in check(site.config(mqtt='cert_file = "client.pem"', name="trusting"))[1]
        )
    finally:
        site.close()
