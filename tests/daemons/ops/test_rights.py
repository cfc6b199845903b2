"""Under the installed ACL, a command works or names the right that it lacks."""

import asyncio
import json

import amqtt.broker
import pytest
import soundfile
from streamver.daemons.cli import check, rights, watch
from streamver.daemons.cli.claim import claim
from streamver.daemons.mqtt.broker import Broker, MissingRightError

from streamver.errors import StreamverError
from streamver.settings import load_settings

from ...voices import RATE, cli, hiss, program
from ..rig import free_port, until


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(rights, "_ECHO_SECONDS", 0.3)


async def checked(config):
    return await check._broker(load_settings(config), config)


async def test_check_passes_and_publishes_nothing_that_opens_or_stays(installed):
    installed.edit("config.toml", "home_assistant = false", "home_assistant = true")
    async with installed.panel(**installed.login("observer")) as observer:
        assert "anyone" not in await checked(installed.etc / "config.toml")
        (decision,) = await until(lambda: observer.of("decision"))
    assert decision["decision"] == "undecided"
    async with installed.client(**installed.login("verifier")) as client:
        await client.subscribe("#")
        await client.publish("streamver/last/score", b"")
        assert (await anext(client.messages)).topic.value == "streamver/last/score"


async def test_check_names_each_missing_right(installed):
    for leaf, left in (("claim", "write"), ("audio", "read"), ("prompt", "read")):
        installed.edit(installed.acl, f"readwrite streamver/+/{leaf}", f"{left} streamver/+/{leaf}")
    installed.edit(
        installed.acl, "user verifier", "user verifier\ntopic deny streamver/front/decision"
    )
    await installed.reload()
    with pytest.raises(StreamverError) as caught:
        await checked(installed.etc / "config.toml")
    assert {line.partition("'verifier' ")[2] for line in str(caught.value).splitlines()} == {
        "read streamver/front/claim",
        "read and write streamver/front/audio (reading is tried by writing)",
        "write streamver/front/prompt",
        "write streamver/front/decision",
    }


async def test_check_says_when_an_accept_needs_no_password(site):
    assert "with no password" in await checked(site.config())
    with pytest.raises(StreamverError, match="with no password"):
        await checked(site.config(mqtt='username = "verifier"'))


async def test_the_sender_claims_with_the_daemons_login_and_says_why_a_microphone_cannot(installed):
    soundfile.write(clip := installed.folder / "clip.wav", hiss(0.05), RATE)

    def send(config, *words):
        options = "--config", installed.etc / config, "--file", clip
        done = cli(*options, *words, name="streamver-mic")
        return done.returncode, done.stderr.partition("must let ")[2].strip()

    assert send("config.toml", "--door", "front", "--claim", "ana") == (0, "")
    refused = send("mic.toml", "--door", "front", "--claim", "ana")
    assert refused == (2, "'mic-front' write streamver/front/claim")
    assert send("mic.toml", "--door", "back") == (2, "'mic-front' write streamver/back/audio")


async def test_watch_and_claim_show_the_door_the_words_and_the_decision(installed, capsys):
    config = installed.etc / "config.toml"
    screen = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}
    watching = installed.run(program("streamver"), "watch", "--config", config, **screen)
    async with installed.client(**installed.login("verifier")) as daemon:

        async def publish(topic, retain=False, **fields):
            await daemon.publish(f"streamver/{topic}", json.dumps(fields), retain=retain)

        await daemon.subscribe("streamver/front/claim")
        await publish("front/status", True, state="ready", daemon="d")
        beat = {"daemon": "d", "instance": "i", "sent": 0, "lag_seconds": 0}
        async with asyncio.timeout(20):
            while "ready" not in watching.output:
                await publish("_daemon/d/heartbeat", **beat, levels_db={"front": -30})
                await asyncio.sleep(0.05)
        claiming = asyncio.create_task(
            asyncio.to_thread(claim, load_settings(config), "front", "ana")
        )
        asked = json.loads((await anext(daemon.messages)).payload)
        await publish("front/prompt", attempt=asked["attempt"], words=["two", "six"])
        await until(lambda: "front: say two six" in watching.output)
        figures = {"score": 0, "evidence": 0, "speech_seconds": 1, "time": 0, "expires": 3}
        verdict = {"door": "front", "decision": "reject", "reason": "mismatch"}
        await publish("front/decision", **asked, **figures, **verdict)
        assert await claiming == 1
    assert "Say: two six" in capsys.readouterr().out


def test_watch_ends_when_it_may_not_see_the_daemons(installed):
    async def announce():
        async with installed.client(**installed.login("verifier")) as daemon:
            await daemon.publish("streamver/front/status", b"{}", qos=1, retain=True)

    asyncio.run(announce())
    installed.edit("mic.toml", 'username = "mic-front"', 'username = "relay-front"')
    with pytest.raises(ExceptionGroup, match="TaskGroup") as caught:
        watch.watch(load_settings(installed.etc / "mic.toml"))
    assert caught.group_contains(StreamverError, match="check `username`")
    installed.edit("mic.toml", "mic-secrets/mic-front", "relay-secrets/relay-front")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watch, "SILENT_SECONDS", 0.2)
        with pytest.raises(ExceptionGroup, match="TaskGroup") as caught:
            watch.watch(load_settings(installed.etc / "mic.toml"))
    assert caught.group_contains(MissingRightError, match="read streamver/_daemon/#")


@pytest.mark.parametrize(
    ("heard", "cause"), [(set(), "no daemon is running, or"), ({"heartbeat"}, "read .*/status")]
)
def test_watch_tells_the_missing_right_from_what_it_hears(heard, cause):
    with pytest.raises(MissingRightError, match=cause):
        watch._check_rights(heard, Broker(load_settings(None).mqtt), has_login=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_a_broker_without_mqtt_5_is_checked_by_what_comes_back(tmp_path):
    listener = {"type": "tcp", "bind": f"127.0.0.1:{(port := free_port())}"}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    old = amqtt.broker.Broker({"listeners": {"default": listener}, "plugins": plugins})
    await old.start()
    (config := tmp_path / "c.toml").write_text(f"[mqtt]\nport = {port}\n[doors.front]")
    try:
        assert "with no password" in await checked(config)
    finally:
        await old.shutdown()
